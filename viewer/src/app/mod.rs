//! The whole window: the connection window or a capture, under a toolbar.

mod connecting;
mod dialogs;
mod machine;
mod options;
mod preferences;
mod source;
mod start;
mod target;
mod toolbar;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::mpsc::Receiver;

use egui::Ui;
use orbit_control::Machine;
use orbit_launch::GameId;
use orbit_user::Dirs;

use self::connecting::Connecting;
use self::dialogs::Dialog;
use self::preferences::{Remembered, sane_budget};
use self::source::Source;
use self::start::{Choice, StartScreen};
use self::target::Target;
use crate::jobs::Workers;
use crate::keys::{self, Command};
use crate::selection::{Action, Change};
use crate::tabs::Tabs;
use crate::theme;
use crate::workspace::{Phase, Surroundings, Workspace};

/// A line under the toolbar, which stays until it is dismissed or overtaken.
struct Message {
    text: String,
    is_problem: bool,
}

/// The viewer, independent of any window: call [`App::ui`] on every pass.
pub struct App {
    ctx: egui::Context,
    dirs: Dirs,
    remembered: Remembered,
    workers: Workers,
    renderer: String,
    machine: Machine,
    connecting: Option<Connecting>,
    /// Earlier machines, which a recording may still be using.
    retired: Vec<Machine>,
    /// Whether that recording is to start again, on `machine`.
    records_again: bool,
    installing: Option<Receiver<orbit_user::Result<()>>>,
    /// It covers the workspace while it is there.
    start: Option<StartScreen>,
    target: Option<Target>,
    source: Source,
    /// What is to be done to the document once it is at rest.
    changes: VecDeque<Change>,
    workspace: Option<Workspace>,
    /// The game whose capture the workspace shows. What the user chooses there is kept for it.
    shown_game: GameId,
    /// True while a file is being read, any part of which may say which game it is of.
    takes_game_from_file: bool,
    /// What came before `source`. The workspace shows it until there is something new to show, so
    /// that a failed start costs nothing.
    previous: Option<Source>,
    dialog: Option<Dialog>,
    message: Option<Message>,
    /// Whether a text box or a dialog had the keyboard when the last pass ended.
    keys_were_taken: bool,
}

impl App {
    /// Keeps its settings and its captures under `dirs`.
    pub fn new(ctx: &egui::Context, dirs: Dirs) -> Self {
        theme::install(ctx);
        let (remembered, problem) = Remembered::load(&dirs);
        ctx.set_zoom_factor(remembered.viewer.zoom);
        let mut app = Self {
            ctx: ctx.clone(),
            start: Some(StartScreen::new(ctx, &Machine::default(), &dirs)),
            dirs,
            remembered,
            workers: Workers::new(ctx.clone()),
            renderer: "none".into(),
            machine: Machine::default(),
            connecting: None,
            retired: Vec::new(),
            records_again: false,
            installing: None,
            target: None,
            source: Source::Nothing,
            changes: VecDeque::new(),
            workspace: None,
            shown_game: GameId::next_picked(),
            takes_game_from_file: false,
            previous: None,
            dialog: None,
            message: None,
            keys_were_taken: false,
        };
        problem.into_iter().for_each(|problem| app.report(problem));
        app
    }

    pub(crate) fn set_renderer(&mut self, description: String) {
        self.renderer = description;
    }

    /// Starts to read a capture of any format that Orbit knows.
    pub fn open(&mut self, path: PathBuf) {
        if self.source.is_recording() {
            return self.report("Stop the recording before you open a file.".into());
        }
        self.switch_to(Source::open(path, &self.workers, &self.dirs));
    }

    /// Whether the window will still change by itself, other than through a recording.
    pub fn is_busy(&self) -> bool {
        let is_moving = match &self.start {
            Some(start) => !start.is_ready(),
            None => self.workspace.as_ref().is_some_and(Workspace::is_moving),
        };
        let is_at_work = !matches!(
            self.source,
            Source::Nothing | Source::Open(_) | Source::Recording { .. }
        );
        !self.workers.is_idle() || is_at_work || is_moving || self.connecting.is_some()
    }

    /// Why there is no capture to show, if one was asked for.
    pub(crate) fn failure(&self) -> Option<&str> {
        let is_empty = matches!(self.source, Source::Nothing);
        let problem = self
            .message
            .as_ref()
            .filter(|message| message.is_problem && is_empty);
        problem.map(|message| message.text.as_str())
    }

    /// Runs one pass.
    pub fn ui(&mut self, ui: &mut Ui) {
        // A context that was already in a pass gets its fonts at the next.
        if !theme::is_installed(ui.ctx()) {
            return ui.ctx().request_repaint();
        }
        self.take_news();
        let commands = keys::pressed(ui.ctx(), self.keys_were_taken);
        for &command in &commands {
            self.obey(command);
        }
        let dropped = ui.input(|input| Some(input.raw.dropped_files.first()?.path().to_owned()));
        dropped.into_iter().for_each(|path| self.open(path));

        self.toolbar_ui(ui);
        if self.start.is_some() {
            self.start_ui(ui);
        } else {
            self.workspace_ui(ui, &commands);
        }
        self.dialog_ui(ui.ctx());
        self.connecting_ui(ui.ctx());

        self.keys_were_taken = keys::are_taken(ui.ctx());
        self.remembered.viewer.zoom = ui.ctx().zoom_factor();
        if !self.keys_were_taken
            && !ui.ctx().egui_is_using_pointer()
            && let Err(error) = self.remembered.save(&self.dirs)
        {
            self.report(error.to_string());
        }
    }

    fn report(&mut self, text: String) {
        let is_problem = true;
        self.message = Some(Message { text, is_problem });
        self.workers.wake();
    }

    fn remark(&mut self, text: String) {
        let is_problem = false;
        self.message = Some(Message { text, is_problem });
    }

    fn new_start_screen(&self) -> StartScreen {
        StartScreen::new(&self.ctx, &self.machine, &self.dirs)
    }

    /// Replaces the workspace with an empty one, for the file that is being opened or else for the target.
    fn new_workspace(&mut self) {
        self.takes_game_from_file = matches!(self.source, Source::Opening { .. } | Source::Open(_));
        if let Some(target) = &self.target {
            self.shown_game = target.game().clone();
        }
        let tabs = self
            .workspace
            .as_ref()
            .map_or_else(Tabs::new, |old| old.tabs.renewed());
        (self.start, self.previous) = (None, None);
        self.changes.clear();
        // Freeing a large capture takes a while.
        let old = self.workspace.take().map(|old| old.capture().clone());
        self.workers.spawn(|| drop(old));
        self.workspace = Some(Workspace::new(&self.workers, tabs));
    }

    fn switch_to(&mut self, source: Source) {
        let old = std::mem::replace(&mut self.source, source);
        self.previous.get_or_insert(old);
        self.message = None;
    }

    fn take_news(&mut self) {
        let news = self.source.poll(&self.workers, &self.dirs);
        if let Some((capture, phase)) = news.snapshot {
            if self.previous.is_some() {
                self.new_workspace();
            }
            if let Some(path) = self.source.path().filter(|_| self.takes_game_from_file) {
                self.shown_game = GameId::of_capture(&capture, path);
                self.takes_game_from_file = phase != Phase::Whole;
            }
            if let Some(workspace) = &mut self.workspace {
                workspace.set_capture(capture, phase);
            }
            if phase == Phase::Whole {
                self.set_title();
            }
        }
        if matches!(self.source, Source::Nothing) {
            self.source = self.previous.take().unwrap_or_default();
        }
        self.target = news.target.or(self.target.take());
        news.remark.into_iter().for_each(|text| self.remark(text));
        news.problem.into_iter().for_each(|text| self.report(text));
        if self.source.document().is_some()
            && let Some(change) = self.changes.pop_front()
        {
            self.source.change(change, &self.workers);
        }
        if let Some(installed) = self.installing.as_ref().and_then(source::arrived) {
            self.installing = None;
            match installed {
                Ok(()) => {
                    self.remark("The layer is installed. Now start the game with it on.".into())
                }
                Err(problem) => self.report(problem),
            }
        }
        self.finish_changing_machine();
    }

    fn set_title(&self) {
        if let Some(name) = self.source.path().and_then(|path| path.file_name()) {
            let title = format!("{} – Orbit", name.display());
            self.ctx
                .send_viewport_cmd(egui::ViewportCommand::Title(title));
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::ToggleCapture => self.toggle_capture(),
            Command::Open if !self.source.is_recording() => self.ask_what_to_open(),
            Command::Help if matches!(self.dialog, Some(Dialog::Help)) => self.dialog = None,
            Command::Help => self.dialog = Some(Dialog::Help),
            _ => {}
        }
    }

    /// What F5 would record: in the connection window the obvious one, and otherwise the picked one.
    fn next_target(&self) -> Option<Target> {
        let last = &self.remembered.viewer.process;
        let obvious = self
            .start
            .as_ref()
            .and_then(|start| start.obvious_target(last));
        obvious.or_else(|| self.target.clone())
    }

    fn toggle_capture(&mut self) {
        if self.source.is_recording() {
            self.source.stop();
        } else if let Some(target) = self.next_target() {
            self.record(target);
        } else {
            self.start = self.start.take().or_else(|| Some(self.new_start_screen()));
            self.remark("Pick a game to capture, or launch one.".into());
        }
    }

    fn aim_at(&mut self, target: Target) {
        let process = match &target {
            Target::Process { name, .. } => Some(name.as_str()),
            Target::Command { .. } => None,
        };
        (self.remembered.settings).assign_pending(target.game(), process);
        self.remembered.viewer.process = process.unwrap_or_default().into();
        self.target = Some(target);
    }

    fn record(&mut self, target: Target) {
        self.aim_at(target.clone());
        let options = self.remembered.settings.options_for(target.game());
        self.switch_to(Source::record(
            target,
            options,
            &self.machine,
            &self.workers,
            &self.dirs,
        ));
    }

    fn start_ui(&mut self, ui: &mut Ui) {
        let Some(start) = &mut self.start else { return };
        let panel = egui::CentralPanel::no_frame();
        let shown = panel.show(ui, |ui| start.ui(ui, &mut self.remembered.viewer));
        match shown.inner.filter(|_| !self.source.is_recording()) {
            Some(Choice::Connect(place)) => self.connect(place),
            Some(Choice::Disconnect) => self.use_machine(Machine::default()),
            Some(Choice::Pick(target)) => {
                self.switch_to(Source::Nothing);
                self.aim_at(target);
                self.new_workspace();
            }
            Some(Choice::Record(target)) => self.record(target),
            Some(Choice::Launch(typed)) => match Target::launching(typed, &self.machine) {
                Ok(target) => self.record(target),
                Err(problem) => self.report(problem),
            },
            Some(Choice::Open(path)) => self.open(path),
            Some(Choice::Rename(path)) => self.ask_for_new_name(path),
            Some(Choice::Browse) => self.ask_what_to_open(),
            Some(Choice::Install) => {
                let (machine, dirs) = (self.machine.clone(), self.dirs.clone());
                self.installing = Some(self.workers.spawn(move || machine.install(&dirs)));
            }
            None => {}
        }
    }

    fn workspace_ui(&mut self, ui: &mut Ui, commands: &[Command]) {
        let Some(workspace) = &mut self.workspace else {
            return;
        };
        let name = self.target.as_ref().map(Target::name).unwrap_or_default();
        let own_budget = self.remembered.settings.game(&self.shown_game).budget_ns;
        let target = self.target.as_ref();
        let around = Surroundings {
            game: &self.shown_game,
            settings: &mut self.remembered.settings,
            dirs: &self.dirs,
            machine: &self.machine,
            budget: sane_budget(own_budget.unwrap_or(self.remembered.viewer.budget_ns)),
            pid: (target.filter(|it| *it.game() == self.shown_game)).and_then(Target::pid),
            commands,
            when_empty: match self.source {
                Source::Nothing => (
                    format!("Ready to capture {name}"),
                    "Press F5 to start, and again to stop. The capture is saved by itself.",
                ),
                Source::Opening { .. } => ("Loading".into(), ""),
                Source::Starting(_) | Source::Recording { .. } => {
                    (format!("Waiting for {name}"), "Nothing has arrived yet.")
                }
                Source::Open(_) | Source::Changing(..) => (
                    "This capture has no events".into(),
                    "The Log tab says what could not be recorded.",
                ),
            },
        };
        for action in workspace.ui(ui, around) {
            self.perform(action);
        }
    }

    fn perform(&mut self, action: Action) {
        let (settings, game) = (&mut self.remembered.settings, &self.shown_game);
        match action {
            Action::SetBudget(budget) => settings.edit_game(game, |it| it.budget_ns = Some(budget)),
            Action::SetDefaultBudget(budget) => self.remembered.viewer.budget_ns = budget,
            Action::Change(change) => self.changes.push_back(change),
            Action::Report(problem) => self.report(problem),
            Action::AddFrameTrack(name) => settings.edit_game(game, |it| {
                if !it.viewer_frame_tracks.contains(&name) {
                    it.viewer_frame_tracks.push(name);
                }
            }),
            Action::RemoveFrameTrack(name) => settings.edit_game(game, |it| {
                it.viewer_frame_tracks.retain(|known| *known != name);
            }),
            _ => {}
        }
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.source.finish_writing();
        // A recording needs its machine to the end.
        self.source = Source::Nothing;
        self.retired
            .iter()
            .chain([&self.machine])
            .for_each(Machine::disconnect);
        // There is no window left in which to report a failure.
        let _ = self.remembered.save(&self.dirs);
    }
}
