//! Chooses the machine, and the rights with which to collect on it.

use egui::{Button, RichText, Ui};
use orbit_control::Machine;
use orbit_service::client::ServiceLocation;
use orbit_service::link::MachineInfo;

use super::choice::StartChoice;
use crate::app::preferences::{Preferences, Route};
use crate::picker::path_of;
use crate::{theme, widgets};

pub(in crate::app) const WHAT_ROOT_ADDS: &str = "Root adds who woke each thread and where it waited, time in system calls, \
    other processes on the cores, GPU driver jobs and uprobes. Only the collector gets it: this window and the game stay yours.";

/// `problem` is why the machine does not answer.
pub(super) fn ui(
    ui: &mut Ui,
    machine: &Machine,
    problem: Option<&String>,
    typed: &mut Preferences,
) -> Option<StartChoice> {
    if let Some((place, about)) = machine.service() {
        return connected_ui(ui, place, about, problem);
    }
    ui.horizontal(|ui| {
        let gap = ui.spacing().item_spacing.x;
        let size = egui::vec2(((ui.available_width() - 2.0 * gap) / 3.0).floor(), 24.0);
        for (route, name) in [
            (Route::Here, "This one"),
            (Route::Ssh, "SSH"),
            (Route::Service, "Service"),
        ] {
            if ui
                .add_sized(size, Button::new(name).selected(typed.route == route))
                .clicked()
            {
                typed.route = route;
            }
        }
    });
    ui.add_space(4.0);
    let place = match typed.route {
        Route::Here => here_ui(ui),
        Route::Ssh => ssh_ui(ui, typed),
        Route::Service => service_ui(ui, typed),
    };
    place.map(StartChoice::Connect)
}

fn here_ui(ui: &mut Ui) -> Option<ServiceLocation> {
    if orbit_user::is_root() {
        ui.weak("This window runs as root, so every source is on. It is safer to start it as yourself, and collect as root from there.");
        return None;
    }
    ui.weak(WHAT_ROOT_ADDS);
    ui.add_space(2.0);
    ui.button("Collect as root")
        .clicked()
        .then_some(ServiceLocation::Root)
}

/// Says whether Enter was pressed in it.
fn line(ui: &mut Ui, text: &mut String, hint: &str) -> bool {
    widgets::submitted(&widgets::text_box(ui, text, hint, ui.available_width()))
}

fn connect_button(ui: &mut Ui, is_ready: bool) -> bool {
    ui.add_space(2.0);
    ui.add_enabled(is_ready, widgets::main_button("Connect"))
        .clicked()
}

fn ssh_ui(ui: &mut Ui, typed: &mut Preferences) -> Option<ServiceLocation> {
    ui.weak("Orbit logs in with your ssh, and copies itself there. Nothing needs to be installed.");
    let is_entered = line(
        ui,
        &mut typed.destination,
        "user@host, or a name from ~/.ssh/config",
    );
    ui.checkbox(&mut typed.sudo, "Collect as root, with sudo")
        .on_hover_text(WHAT_ROOT_ADDS);
    let (destination, sudo) = (typed.destination.trim().to_owned(), typed.sudo);
    let is_ready = !destination.is_empty();
    (connect_button(ui, is_ready) || is_entered && is_ready)
        .then_some(ServiceLocation::Ssh { destination, sudo })
}

fn service_ui(ui: &mut Ui, typed: &mut Preferences) -> Option<ServiceLocation> {
    const USUAL: &str = "localhost:44765";
    ui.weak("Uses an `orbit serve` that is running already.");
    let is_entered = line(ui, &mut typed.address, USUAL)
        | line(
            ui,
            &mut typed.token_file,
            "Its token file, if not the usual one",
        );
    let given = |text: &String| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    (connect_button(ui, true) || is_entered).then(|| ServiceLocation::Service {
        address: given(&typed.address).unwrap_or(USUAL.into()),
        token_file: given(&typed.token_file).map(|text| path_of(&text)),
    })
}

fn connected_ui(
    ui: &mut Ui,
    place: &ServiceLocation,
    about: &MachineInfo,
    problem: Option<&String>,
) -> Option<StartChoice> {
    ui.horizontal(|ui| {
        widgets::swatch(
            ui,
            if problem.is_some() {
                theme::TROUBLE
            } else {
                theme::GREEN
            },
        );
        let name = match place {
            ServiceLocation::Root => "This machine, as root".into(),
            _ => widgets::shortened(&place.to_string(), 60),
        };
        ui.add(egui::Label::new(RichText::new(name).color(theme::STRONG)).truncate());
    });
    match problem {
        Some(problem) => ui.colored_label(
            theme::TROUBLE,
            widgets::sentence(&widgets::shortened(problem, 300)),
        ),
        None => {
            let (user, rights) = (
                widgets::shortened(&about.user, 40),
                if about.is_root { "with" } else { "without" },
            );
            ui.weak(format!(
                "Collecting {rights} root's reach. Programs are launched as {user}."
            ))
        }
    };
    ui.add_space(2.0);
    let buttons = ui.horizontal_wrapped(|ui| {
        if problem.is_some() && ui.add(widgets::main_button("Connect again")).clicked() {
            return Some(StartChoice::Connect(place.clone()));
        }
        if let ServiceLocation::Ssh { destination, .. } = place
            && !about.is_root
            && ui
                .button("Collect as root")
                .on_hover_text(WHAT_ROOT_ADDS)
                .clicked()
        {
            let (destination, sudo) = (destination.clone(), true);
            return Some(StartChoice::Connect(ServiceLocation::Ssh {
                destination,
                sudo,
            }));
        }
        let leave = if *place == ServiceLocation::Root {
            "Give up root"
        } else {
            "Disconnect"
        };
        ui.button(leave)
            .clicked()
            .then_some(StartChoice::Disconnect)
    });
    buttons.inner
}
