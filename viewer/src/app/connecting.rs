//! The dialog that shows a connection being made, and asks what `ssh` and `sudo` want to know.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use egui::{Align, Layout, Ui};
use orbit_control::Machine;
use orbit_service::client::{Prompter, ServiceLocation};
use orbit_user::Dirs;

use super::source::arrived;
use crate::jobs::JobRunner;
use crate::widgets;

const WIDTH: f32 = 480.0;

struct Question {
    text: String,
    is_secret: bool,
    answer: Sender<String>,
    typed: String,
}

enum ConnectionUpdate {
    Step(String),
    Question(Question),
}

/// Passes the connecting thread's steps and questions to the dialog, and waits for the answers.
struct DialogPrompter {
    news: Sender<ConnectionUpdate>,
    workers: JobRunner,
    dialog: std::sync::Weak<()>,
}

impl Prompter for DialogPrompter {
    fn progress(&self, step: &str) {
        let _ = self.news.send(ConnectionUpdate::Step(step.into()));
        self.workers.wake();
    }

    fn ask(&self, question: &str, is_secret: bool) -> Option<String> {
        let (answer, answered) = channel();
        let (text, typed) = (question.into(), String::new());
        let question = Question {
            text,
            is_secret,
            answer,
            typed,
        };
        self.news.send(ConnectionUpdate::Question(question)).ok()?;
        self.workers.wake();
        answered.recv().ok()
    }

    fn is_terminal(&self) -> bool {
        false
    }

    fn has_cancelled(&self) -> bool {
        self.dialog.strong_count() == 0
    }
}

/// Dropping it cancels the connection.
pub(super) struct Connecting {
    title: String,
    step: String,
    question: Option<Question>,
    news: Receiver<ConnectionUpdate>,
    machine: Receiver<orbit_user::Result<Machine>>,
    _is_open: Arc<()>,
}

pub(super) enum ConnectionOutcome {
    Connected(Machine),
    Failed(String),
    Cancelled,
}

impl Connecting {
    pub(super) fn start(place: ServiceLocation, workers: &JobRunner, dirs: &Dirs) -> Self {
        let ((sender, news), is_open, dirs) = (channel(), Arc::new(()), dirs.clone());
        let relay = DialogPrompter {
            news: sender,
            workers: workers.clone(),
            dialog: Arc::downgrade(&is_open),
        };
        Self {
            title: match &place {
                ServiceLocation::Root => "Collect as root".into(),
                place => format!(
                    "Connecting to {}",
                    widgets::shortened(&place.to_string(), 50)
                ),
            },
            step: "connecting".into(),
            question: None,
            news,
            machine: workers.spawn(move || Machine::connect(place, &dirs, &relay)),
            _is_open: is_open,
        }
    }

    pub(super) fn ui(&mut self, ctx: &egui::Context) -> Option<ConnectionOutcome> {
        if let Some(outcome) = arrived(&self.machine) {
            return Some(
                outcome.map_or_else(ConnectionOutcome::Failed, ConnectionOutcome::Connected),
            );
        }
        for news in self.news.try_iter() {
            match news {
                ConnectionUpdate::Step(step) => self.step = step,
                ConnectionUpdate::Question(question) => self.question = Some(question),
            }
        }
        let frame = egui::Frame::window(&ctx.global_style());
        let shown = egui::Modal::new(egui::Id::unique("connecting"))
            .frame(frame)
            .show(ctx, |ui| {
                ui.set_width(WIDTH);
                ui.heading(&self.title);
                ui.add_space(4.0);
                self.contents_ui(ui)
            });
        let is_escaped =
            shown.is_top_modal && ctx.input(|input| input.key_pressed(egui::Key::Escape));
        (shown.inner || is_escaped).then_some(ConnectionOutcome::Cancelled)
    }

    /// Says whether it was cancelled.
    fn contents_ui(&mut self, ui: &mut Ui) -> bool {
        let mut is_answered = false;
        match &mut self.question {
            None => {
                _ = ui.label(format!(
                    "{}…",
                    widgets::sentence(&widgets::shortened(&self.step, 300))
                ))
            }
            Some(question) => {
                for line in question.text.lines().take(20) {
                    ui.add(egui::Label::new(widgets::shortened(line, 300)).selectable(true));
                }
                if question.is_secret {
                    let edit = egui::TextEdit::singleline(&mut question.typed).password(true);
                    let edit = ui
                        .add(edit.margin(egui::vec2(6.0, 3.0)).desired_width(WIDTH))
                        .accessible_name("Answer");
                    is_answered = widgets::submitted(&edit);
                    edit.request_focus();
                }
            }
        }
        ui.add_space(8.0);
        let buttons = ui.allocate_ui_with_layout(
            [WIDTH, 24.0].into(),
            Layout::right_to_left(Align::Center),
            |ui| {
                if let Some(question) = &self.question {
                    is_answered |= ui
                        .add(widgets::main_button(if question.is_secret {
                            "Continue"
                        } else {
                            "Yes"
                        }))
                        .clicked();
                }
                ui.button("Cancel").clicked()
            },
        );
        if let Some(question) = self.question.take_if(|_| is_answered) {
            let _ = question.answer.send(if question.is_secret {
                question.typed
            } else {
                "yes".into()
            });
            ui.ctx().request_repaint();
        }
        buttons.inner
    }
}
