//! The machine on which games run: this one, or one that is reached through a service.

use std::path::PathBuf;
use std::sync::Arc;

use orbit_annotate::symbols::{self, MissingSymbols};
use orbit_capture::{Capture, ModuleId, Writer};
use orbit_collector::sampling::module_of;
use orbit_launch::install::Installation;
use orbit_recorder::RecordingSubject;
use orbit_recorder::processes::{self, ProcessList};
use orbit_service::client::{Prompter, ServiceClient, ServiceLocation};
use orbit_service::link::MachineInfo;
use orbit_symbols::{Functions, Quality, Search, Symbols};
use orbit_user::{Dirs, Result, User};

/// The default is this machine, with our own rights. Any method may wait for the network.
#[derive(Clone, Default)]
pub struct Machine(Option<Arc<ServiceClient>>);

impl Machine {
    /// Reaches a service, and first starts it if `place` calls for that.
    pub fn connect(place: ServiceLocation, dirs: &Dirs, prompter: &dyn Prompter) -> Result<Self> {
        Ok(Self(Some(Arc::new(ServiceClient::connect(
            place, dirs, prompter,
        )?))))
    }

    /// If connecting started a service, this ends it and waits until it has gone.
    pub fn disconnect(&self) {
        self.client().inspect(|client| client.disconnect());
    }

    pub(crate) fn client(&self) -> Option<&Arc<ServiceClient>> {
        self.0.as_ref()
    }

    /// How it was reached, and what its service said of itself.
    pub fn service(&self) -> Option<(&ServiceLocation, &MachineInfo)> {
        self.client().map(|client| (&client.place, &client.about))
    }

    /// Whether process ids and paths mean the same there as here.
    pub fn is_this_one(&self) -> bool {
        self.client().is_none_or(|client| client.is_here)
    }

    /// Whether a process id means the same on both.
    pub fn has_processes_of(&self, other: &Self) -> bool {
        let system = |machine: &Self| {
            machine
                .service()
                .map_or_else(MachineInfo::this_machine, |(_, about)| about.clone())
                .system
        };
        system(self) == system(other)
    }

    /// What `~` stands for in a program that is launched there.
    pub fn home(&self) -> Option<PathBuf> {
        match self.service() {
            Some((_, about)) if !self.is_this_one() => Some(about.home.clone().into()),
            _ => User::acting_home(),
        }
    }

    /// Every process or, with a name, those that have it, as `record --name` takes them.
    pub fn processes(&self, name: Option<&str>) -> Result<ProcessList> {
        self.client().map_or_else(
            || Ok(processes::list(name)),
            |client| client.processes(name),
        )
    }

    /// What to call a capture of `subject`.
    pub fn name_of(&self, subject: &RecordingSubject) -> String {
        match subject {
            RecordingSubject::Launch(launch) => launch.name(),
            RecordingSubject::Attach(pid) => {
                let all = self.processes(None).unwrap_or_default().processes;
                let found = all.into_iter().find(|process| process.pid == *pid);
                found.map_or_else(|| pid.to_string(), |process| process.name)
            }
        }
    }

    /// A capture that holds only the modules that `pid` has mapped: none if it cannot be read.
    pub fn modules(&self, pid: u32) -> Capture {
        let modules = match self.client() {
            Some(client) => client.modules(pid),
            None => orbit_recorder::mapped_by(pid)
                .map(|(_, all)| all.iter().map(|it| module_of(it)).collect()),
        };
        let mut writer = Writer::new();
        for module in modules.unwrap_or_default() {
            writer.module(&module);
        }
        writer.into_capture()
    }

    /// A search for symbols that looks in `locations` and the usual places, and then downloads from
    /// the service, if there is one.
    pub fn search(&self, locations: Vec<PathBuf>) -> Search {
        let mut search = Search::from_env(locations);
        search.origin = self.client().map(|client| client.clone() as _);
        search
    }

    /// A module's functions, ready to be searched. A service sends just the list, not the files.
    pub fn functions(
        &self,
        capture: &Capture,
        id: ModuleId,
        locations: Vec<PathBuf>,
    ) -> Result<Arc<Functions>, MissingSymbols> {
        let module = capture.module(id);
        let own = Symbols::find(&symbols::recorded(module), &Search::from_env(locations));
        let (mut functions, report) = (own.functions().clone(), own.report());
        let mut tried = Vec::from_iter(report.tried.iter().map(ToString::to_string));
        if let Some(client) = self.client().filter(|_| report.quality < Quality::Names) {
            match client.functions(module) {
                Ok(theirs) if theirs.len() > functions.len() => functions = Arc::new(theirs),
                Ok(_) => tried.push(format!("{}: no symbols", client.place)),
                Err(error) => tried.push(format!("{}: {error}", client.place)),
            }
        }
        if functions.is_empty() {
            let module = module.name().to_owned();
            return Err(MissingSymbols { module, tried });
        }
        functions.prepare_search();
        Ok(functions)
    }

    /// Brings a module and its debug file into the cache, unless they are on this machine already.
    /// Returns whether its code is here now.
    pub fn fetch(&self, capture: &Capture, id: ModuleId, locations: Vec<PathBuf>) -> bool {
        let module = symbols::recorded(capture.module(id));
        Symbols::find(&module, &self.search(locations))
            .image()
            .is_some()
    }

    /// Installs the layer for the user.
    pub fn install(&self, dirs: &Dirs) -> Result<()> {
        match self.client() {
            Some(client) => client.install(),
            None => Installation::user(dirs).install().map(drop),
        }
    }
}
