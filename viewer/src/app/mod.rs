//! The whole window: the connection window or a capture, under a toolbar.

mod connecting;
mod dialogs;
mod machine;
mod options;
mod permissions;
mod preferences;
mod source;
mod start;
mod target;
mod toolbar;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use egui::Ui;
use orbit_control::Machine;
use orbit_launch::GameId;
use orbit_user::Dirs;

use self::connecting::Connecting;
use self::dialogs::{Dialog, DialogOutcome};
use self::preferences::{StoredSettings, sane_budget};
use self::source::CaptureSource;
use self::start::{StartChoice, StartScreen};
use self::target::CaptureTarget;
use crate::context::AppState;
use crate::jobs::JobRunner;
use crate::keys::{self, KeyCommand};
use crate::selection::{DocumentChange, ViewAction};
use crate::theme;
use crate::workspace::{Phase, Workspace};

/// How often a recording is drawn without a GPU. A pass then takes a tenth of a second of CPU time,
/// which the game needs.
const SOFTWARE_PACE: Duration = Duration::from_secs(1);

/// A line under the toolbar, which stays until it is dismissed or overtaken.
struct Banner {
    text: String,
    is_problem: bool,
}

/// The viewer, independent of any window: call [`App::ui`] on every pass.
pub struct App {
    ctx: egui::Context,
    dirs: Dirs,
    remembered: StoredSettings,
    workers: JobRunner,
    renderer: String,
    machine: Machine,
    connecting: Option<Connecting>,
    /// Earlier machines, which a recording may still be using.
    retired: Vec<Machine>,
    /// Whether a recording that was stopped to change the machine is to start again on the new one.
    records_again: bool,
    installing: Option<Receiver<orbit_user::Result<()>>>,
    /// The connection window. While it is open, it hides the workspace.
    start: Option<StartScreen>,
    target: Option<CaptureTarget>,
    source: CaptureSource,
    /// Changes to the document, which wait until it is neither being recorded, read nor saved.
    changes: VecDeque<DocumentChange>,
    workspace: Option<Workspace>,
    /// The game whose capture the workspace shows. What the user chooses there is kept for it.
    shown_game: GameId,
    /// True while a file is being read, any part of which may say which game it is of.
    takes_game_from_file: bool,
    /// Whether the workspace has been given the layout of `shown_game`.
    has_layout: bool,
    /// The frame on which the file that is being opened is to open.
    first_frame: Option<usize>,
    /// What came before `source`. The workspace shows it until there is something new to show, so
    /// that a failed start costs nothing.
    previous: Option<CaptureSource>,
    dialog: Option<Dialog>,
    message: Option<Banner>,
    /// Whether a text box or a dialog had the keyboard when the last pass ended.
    keys_were_taken: bool,
}

impl App {
    /// Keeps its settings and its captures under `dirs`.
    pub fn new(ctx: &egui::Context, dirs: Dirs) -> Self {
        theme::install(ctx);
        let (remembered, problem) = StoredSettings::load(&dirs);
        ctx.set_zoom_factor(remembered.viewer.zoom);
        let mut app = Self {
            ctx: ctx.clone(),
            start: Some(StartScreen::new(ctx, &Machine::default(), &dirs)),
            dirs,
            remembered,
            workers: JobRunner::new(ctx.clone()),
            renderer: "none".into(),
            machine: Machine::default(),
            connecting: None,
            retired: Vec::new(),
            records_again: false,
            installing: None,
            target: None,
            source: CaptureSource::Nothing,
            changes: VecDeque::new(),
            workspace: None,
            shown_game: GameId::next_picked(),
            takes_game_from_file: false,
            has_layout: false,
            first_frame: None,
            previous: None,
            dialog: None,
            message: None,
            keys_were_taken: false,
        };
        problem.into_iter().for_each(|problem| app.report(problem));
        app
    }

    pub(crate) fn set_renderer(&mut self, description: String, is_software: bool) {
        self.renderer = description;
        if is_software {
            self.workers.set_pace(SOFTWARE_PACE);
        }
    }

    /// The size that the window had last, in points.
    pub(crate) fn window_size(&mut self) -> &mut Option<[f32; 2]> {
        &mut self.remembered.viewer.window
    }

    /// Starts to read a capture of any format that Orbit knows.
    pub fn open(&mut self, path: PathBuf) {
        self.open_at(path, None);
    }

    /// The same, but it opens on `frame` instead of the worst hitch.
    pub fn open_at(&mut self, path: PathBuf, frame: Option<usize>) {
        if self.source.is_recording() {
            return self.report("Stop the recording before you open a file.".into());
        }
        self.switch_to(CaptureSource::open(path, &self.workers, &self.dirs));
        self.first_frame = frame;
    }

    /// Whether the window will still change by itself, other than through a recording.
    pub fn is_busy(&self) -> bool {
        let is_moving = match &self.start {
            Some(start) => !start.is_ready(),
            None => self.workspace.as_ref().is_some_and(Workspace::is_moving),
        };
        let is_at_work = !matches!(
            self.source,
            CaptureSource::Nothing | CaptureSource::Open(_) | CaptureSource::Recording { .. }
        );
        !self.workers.is_idle() || is_at_work || is_moving || self.connecting.is_some()
    }

    /// Why the capture or the frame that was asked for cannot be shown.
    pub(crate) fn failure(&self) -> Option<&str> {
        let is_empty = matches!(self.source, CaptureSource::Nothing);
        let problem = self
            .message
            .as_ref()
            .filter(|message| message.is_problem && is_empty);
        let refusal = self.workspace.as_ref().and_then(Workspace::refusal);
        problem.map(|message| message.text.as_str()).or(refusal)
    }

    /// Runs one pass.
    pub fn ui(&mut self, ui: &mut Ui) {
        // Fonts that are installed during a pass take effect at the next one.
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
            && ui.input(|input| input.keys_down.is_empty())
            && let Err(error) = self.remembered.save(&self.dirs)
        {
            self.report(error.to_string());
        }
    }

    fn report(&mut self, text: String) {
        let is_problem = true;
        self.message = Some(Banner { text, is_problem });
        self.workers.wake();
    }

    fn remark(&mut self, text: String) {
        let is_problem = false;
        self.message = Some(Banner { text, is_problem });
    }

    fn new_start_screen(&self) -> StartScreen {
        StartScreen::new(&self.ctx, &self.machine, &self.dirs)
    }

    /// Replaces the workspace with an empty one, for the file that is being opened or else for the target.
    fn new_workspace(&mut self) {
        self.takes_game_from_file = matches!(
            self.source,
            CaptureSource::Opening { .. } | CaptureSource::Open(_)
        );
        if let Some(target) = &self.target {
            self.shown_game = target.game().clone();
        }
        (self.start, self.previous) = (None, None);
        self.changes.clear();
        self.has_layout = false;
        let (sizes, frame) = (self.remembered.viewer.panels, self.first_frame.take());
        let new = Workspace::new(&self.workers, self.workspace.as_ref(), sizes, frame);
        let old = self.workspace.replace(new).map(|old| old.capture().clone());
        // Freeing a large capture takes a while.
        self.workers.spawn(|| drop(old));
    }

    fn switch_to(&mut self, source: CaptureSource) {
        let old = std::mem::replace(&mut self.source, source);
        self.previous.get_or_insert(old);
        (self.message, self.first_frame) = (None, None);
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
        if matches!(self.source, CaptureSource::Nothing) {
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

    fn obey(&mut self, command: KeyCommand) {
        match command {
            KeyCommand::ToggleCapture => self.toggle_capture(),
            KeyCommand::Open if !self.source.is_recording() => {
                self.dialog = Some(Dialog::open(self.source.path()))
            }
            KeyCommand::Help if matches!(self.dialog, Some(Dialog::Help)) => self.dialog = None,
            KeyCommand::Help => self.dialog = Some(Dialog::Help),
            _ => {}
        }
    }

    /// What F5 would record: in the connection window the obvious one, and otherwise the picked one.
    fn next_target(&self) -> Option<CaptureTarget> {
        let last = &self.remembered.viewer.process;
        let obvious = self
            .start
            .as_ref()
            .and_then(|start| start.obvious_target(last));
        obvious.or_else(|| self.target.clone())
    }

    fn toggle_capture(&mut self) {
        if self.source.cancel_start() {
            self.workers.wake();
        } else if self.source.is_recording() {
            self.source.stop();
        } else if let Some(target) = self.next_target() {
            self.record(target);
        } else {
            self.start = self.start.take().or_else(|| Some(self.new_start_screen()));
            self.remark("Pick a game to capture, or launch one.".into());
        }
    }

    fn aim_at(&mut self, target: CaptureTarget) {
        let process = match &target {
            CaptureTarget::Process { name, .. } => Some(name.as_str()),
            CaptureTarget::Command { .. } => None,
        };
        (self.remembered.settings).assign_pending(target.game(), process);
        self.remembered.viewer.process = process.unwrap_or_default().into();
        self.target = Some(target);
    }

    fn record(&mut self, target: CaptureTarget) {
        self.aim_at(target.clone());
        let options = self.remembered.settings.options_for(target.game());
        self.switch_to(CaptureSource::record(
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
        let shown = panel.show(ui, |ui| {
            start.ui(ui, &mut self.remembered.viewer, &self.workers)
        });
        match shown.inner.filter(|_| !self.source.is_recording()) {
            Some(StartChoice::Connect(place)) => self.connect(place),
            Some(StartChoice::Disconnect) => self.use_machine(Machine::default()),
            Some(StartChoice::Pick(target)) => {
                self.switch_to(CaptureSource::Nothing);
                self.aim_at(target);
                self.new_workspace();
            }
            Some(StartChoice::Record(target)) => self.record(target),
            Some(StartChoice::Launch(typed)) => {
                match CaptureTarget::launching(typed, &self.machine) {
                    Ok(target) => self.record(target),
                    Err(problem) => self.report(problem),
                }
            }
            Some(StartChoice::Open(path)) => self.open(path),
            Some(StartChoice::Rename(path)) => self.dialog = Some(Dialog::rename(path, None)),
            Some(StartChoice::Browse) => self.dialog = Some(Dialog::open(self.source.path())),
            Some(StartChoice::Install) => {
                let (machine, dirs) = (self.machine.clone(), self.dirs.clone());
                self.installing = Some(self.workers.spawn(move || machine.install(&dirs)));
            }
            None => {}
        }
    }

    fn workspace_ui(&mut self, ui: &mut Ui, commands: &[KeyCommand]) {
        let Some(workspace) = &mut self.workspace else {
            return;
        };
        let name = self
            .target
            .as_ref()
            .map(CaptureTarget::name)
            .unwrap_or_default();
        let own_budget = self.remembered.settings.game(&self.shown_game).budget_ns;
        let target = self.target.as_ref();
        // The display's own period gives way only to a budget that the user has chosen.
        let usual_budget = match self.remembered.viewer.budget_ns {
            orbit_analysis::frames::DEFAULT_BUDGET => workspace.display_budget(),
            chosen => chosen,
        };
        let budget = sane_budget(own_budget.unwrap_or(usual_budget));
        let app = AppState {
            settings: &self.remembered.settings,
            game: &self.shown_game,
            pid: (target.filter(|it| *it.game() == self.shown_game)).and_then(CaptureTarget::pid),
            machine: &self.machine,
            dirs: &self.dirs,
            file: self.source.path(),
        };
        let (heading, hint) = match self.source {
            CaptureSource::Nothing => (
                format!("Ready to capture {name}"),
                "Press F5 to start, and again to stop. The capture is saved by itself.",
            ),
            CaptureSource::Opening { .. } => ("Loading".into(), ""),
            CaptureSource::Starting(..) | CaptureSource::Recording { .. } => {
                (format!("Waiting for {name}"), "Nothing has arrived yet.")
            }
            CaptureSource::Open(_) | CaptureSource::Changing(..) => (
                "This capture has no events".into(),
                "The Log tab says what could not be recorded.",
            ),
        };
        for action in workspace.ui(ui, app, budget, commands, (&heading, hint)) {
            self.perform(action);
        }
        self.keep_layout();
    }

    /// Gives the workspace its game's layout once the game is known, and from then on notes changes.
    fn keep_layout(&mut self) {
        let (Some(workspace), stored) = (&mut self.workspace, &mut self.remembered.viewer) else {
            return;
        };
        stored.panels = workspace.panel_sizes();
        if self.takes_game_from_file {
            return;
        }
        if !std::mem::replace(&mut self.has_layout, true)
            && let Some(layout) = stored.layouts.get(&self.shown_game)
        {
            workspace.restore(layout.clone());
            self.workers.wake();
        }
        match workspace.layout() {
            layout if layout == Default::default() => stored.layouts.remove(&self.shown_game),
            layout => stored.layouts.insert(self.shown_game.clone(), layout),
        };
    }

    fn dialog_ui(&mut self, ctx: &egui::Context) {
        let dialog = self.dialog.as_mut();
        let Some(outcome) =
            dialog.and_then(|it| it.ui(ctx, &mut self.remembered.settings, &self.workers))
        else {
            return;
        };
        self.dialog = None;
        match outcome {
            DialogOutcome::Dismissed => {}
            DialogOutcome::Open(path) => self.open(path),
            DialogOutcome::Change(change) => self.changes.push_back(change),
            DialogOutcome::Rename(path, name) => {
                let problem = self.rename(&path, &name).err();
                self.dialog = problem.map(|problem| Dialog::rename(path, Some((name, problem))));
            }
        }
        self.workers.wake();
    }

    fn rename(&mut self, path: &Path, name: &str) -> Result<(), String> {
        let is_shown = self
            .source
            .path()
            .is_some_and(|shown| shown.canonicalize().ok() == path.canonicalize().ok());
        if is_shown && self.source.document().is_none() {
            return Err("the capture is being read or written; try again in a moment".into());
        }
        let new = orbit_files::library::rename(&self.dirs, path, name)
            .map_err(|error| error.to_string())?;
        if let (CaptureSource::Open(document), true) = (&mut self.source, is_shown) {
            document.path = new;
            self.set_title();
        }
        self.start.as_ref().inspect(|start| start.refresh());
        Ok(())
    }

    fn perform(&mut self, action: ViewAction) {
        let (settings, game) = (&mut self.remembered.settings, &self.shown_game);
        match action {
            ViewAction::SetBudget(budget) => {
                settings.edit_game(game, |it| it.budget_ns = Some(budget))
            }
            ViewAction::SetDefaultBudget(budget) => self.remembered.viewer.budget_ns = budget,
            ViewAction::EditSettings(edit) => edit(settings),
            ViewAction::Change(change) => self.changes.push_back(change),
            ViewAction::Report(problem) => self.report(problem),
            ViewAction::Remark(text) => self.remark(text),
            ViewAction::AddFrameTrack(name) => settings.edit_game(game, |it| {
                if !it.viewer_frame_tracks.contains(&name) {
                    it.viewer_frame_tracks.push(name);
                }
            }),
            ViewAction::RemoveFrameTrack(name) => settings.edit_game(game, |it| {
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
        self.source = CaptureSource::Nothing;
        self.retired
            .iter()
            .chain([&self.machine])
            .for_each(Machine::disconnect);
        // There is no window left in which to report a failure.
        let _ = self.remembered.save(&self.dirs);
    }
}
