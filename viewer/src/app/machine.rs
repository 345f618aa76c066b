//! Changes the machine on which the app records.

use orbit_control::Machine;
use orbit_service::client::ServiceLocation;

use super::App;
use super::connecting::{Connecting, ConnectionOutcome};
use super::preferences::Route;

impl App {
    /// Starts to reach a service. Until it answers, everything stays as it is.
    pub fn connect(&mut self, place: ServiceLocation) {
        let typed = &mut self.remembered.viewer;
        match &place {
            ServiceLocation::Root => typed.route = Route::Here,
            ServiceLocation::Ssh { destination, sudo } => {
                (typed.route, typed.sudo) = (Route::Ssh, *sudo);
                typed.destination.clone_from(destination);
            }
            ServiceLocation::Service {
                address,
                token_file,
            } => {
                typed.route = Route::Service;
                typed.address.clone_from(address);
                let file = token_file
                    .as_ref()
                    .and_then(|file| std::path::absolute(file).ok());
                typed.token_file = file
                    .map(|file| file.display().to_string())
                    .unwrap_or_default();
            }
        }
        self.message = None;
        self.connecting = Some(Connecting::start(place, &self.workers, &self.dirs));
    }

    pub(super) fn connecting_ui(&mut self, ctx: &egui::Context) {
        let Some(ending) = self.connecting.as_mut().and_then(|it| it.ui(ctx)) else {
            return;
        };
        self.connecting = None;
        match ending {
            ConnectionOutcome::Connected(machine) => self.use_machine(machine),
            ConnectionOutcome::Failed(problem) => self.report(problem),
            ConnectionOutcome::Cancelled => {}
        }
        self.workers.wake();
    }

    /// A recording that is under way is saved, and starts again with the new machine's rights.
    pub(super) fn use_machine(&mut self, machine: Machine) {
        if !machine.has_processes_of(&self.machine) {
            self.target = None;
        }
        let old = std::mem::replace(&mut self.machine, machine);
        self.retired.push(old);
        self.records_again = self.source.is_recording() && self.target.is_some();
        if self.start.is_some() {
            self.start = Some(self.new_start_screen());
        }
    }

    /// Lets go of earlier machines, once no recording needs them.
    pub(super) fn finish_changing_machine(&mut self) {
        if self.retired.is_empty() {
            return;
        } else if self.source.is_recording() {
            return self.source.stop();
        }
        let retired = std::mem::take(&mut self.retired);
        self.workers
            .spawn(move || retired.iter().for_each(Machine::disconnect));
        if std::mem::take(&mut self.records_again) {
            self.toggle_capture();
        }
    }
}
