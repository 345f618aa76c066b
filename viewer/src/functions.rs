//! What can be done with a function. It has the same menu wherever it is shown.

use egui::{Button, Response, Ui};
use orbit_analysis::own_code::SourcePlace;
use orbit_analysis::samples::StackLabel;
use orbit_analysis::spans::{SpanOrigin, SpanSubject};
use orbit_annotate::TargetFunction;
use orbit_annotate::symbols::has_file;
use orbit_capture::{CallSource, Capture, FunctionId, ModuleId};
use orbit_control::hooks::Hook;

use crate::context::ViewContext;
use crate::selection::{IteratorSubject, ViewAction};

pub(crate) struct NamedFunction {
    name: String,
    /// The file name of its module, or empty if that is not known.
    module: String,
    /// `None` if the capture lacks the module.
    module_id: Option<ModuleId>,
    /// `None` if no sample met it.
    sampled: Option<FunctionId>,
}

impl NamedFunction {
    fn sampled(capture: &Capture, id: FunctionId) -> Self {
        let module = capture.function(id).module;
        Self {
            name: capture.function_name(id).into(),
            module: capture.module(module).name().into(),
            module_id: Some(module),
            sampled: Some(id),
        }
    }

    /// `module` is a file name, or empty for any.
    pub(crate) fn called(capture: &Capture, module: &str, name: &str) -> Self {
        let is_in_module = |id| module.is_empty() || capture.module(id).name() == module;
        let mut ids = (1..capture.function_count() as u32).map(FunctionId);
        match ids.find(|&id| {
            capture.function_name(id) == name && is_in_module(capture.function(id).module)
        }) {
            Some(id) => Self::sampled(capture, id),
            None => Self {
                name: name.into(),
                module: module.into(),
                module_id: capture
                    .modules()
                    .find(|(_, it)| it.name() == module)
                    .map(|it| it.0),
                sampled: None,
            },
        }
    }
}

pub(crate) fn menu(ui: &mut Ui, function: &NamedFunction, context: &ViewContext<'_>) {
    code_entries(ui, function, context);
    if ui
        .add_enabled(function.sampled.is_some(), Button::new("Add iterator"))
        .clicked()
    {
        context.request(ViewAction::AddIterator(IteratorSubject::Sampled(
            function.name.clone(),
        )));
    }
    if ui.button("Copy name").clicked() {
        ui.ctx().copy_text(function.name.clone());
    }
}

/// The part of [`menu`] that the calls of a hooked function share. They have an exact iterator of their own.
pub(crate) fn call_entries(ui: &mut Ui, subject: &SpanSubject, context: &ViewContext<'_>) {
    if subject.origin == SpanOrigin::Cpu(CallSource::Hook) {
        code_entries(
            ui,
            &NamedFunction::called(context.capture, "", &subject.name),
            context,
        );
    }
}

fn code_entries(ui: &mut Ui, function: &NamedFunction, context: &ViewContext<'_>) {
    let NamedFunction {
        name,
        module,
        module_id,
        sampled,
    } = function;
    let source = ui.add_enabled(module_id.is_some(), Button::new("Show source"));
    if let Some(module) = module_id.filter(|_| source.clicked()) {
        context.request(ViewAction::ShowSource(
            TargetFunction {
                module,
                name: name.clone(),
            },
            None,
        ));
    }
    let callers = ui.add_enabled(sampled.is_some(), Button::new("Show callers"));
    if callers.on_disabled_hover_text("No sample met it").clicked() {
        context.request(ViewAction::ShowCallers(sampled.map(StackLabel::Function)));
    }
    // The kernel's code and a JIT's are in no file that could be hooked.
    ui.add_enabled_ui(
        module_id.is_none_or(|id| has_file(context.capture.module(id))),
        |ui| {
            let is_hooked = is_hooked(module, name, context);
            if ui
                .button(if is_hooked { "Unhook" } else { "Hook" })
                .clicked()
            {
                set_hooked(module, name, !is_hooked, context);
            }
            if ui.button("Hook as a frame track").clicked() {
                set_hooked(module, name, true, context);
                record_frames_of(name.clone(), context);
            }
        },
    );
}

/// The menu of a row or a box that stands for `label`.
pub(crate) fn label_menu(ui: &mut Ui, label: StackLabel, context: &ViewContext<'_>) {
    match label {
        StackLabel::Function(id) => {
            return menu(ui, &NamedFunction::sampled(context.capture, id), context);
        }
        StackLabel::Address(_) if ui.button("Show callers").clicked() => {
            context.request(ViewAction::ShowCallers(Some(label)));
        }
        StackLabel::Thread(tid) if ui.button("Select this thread").clicked() => {
            context.request(ViewAction::SelectThread(Some(tid)));
        }
        _ => {}
    }
    if ui.button("Copy name").clicked() {
        ui.ctx().copy_text(label.name(context.capture).into());
    }
}

/// Gives a graph the menu of the box that was `hovered` when it was right-clicked.
pub(crate) fn graph_menu(
    response: &Response,
    hovered: Option<StackLabel>,
    context: &ViewContext<'_>,
) {
    if response.secondary_clicked() {
        response
            .ctx
            .data_mut(|data| data.insert_temp(response.id, hovered));
    }
    if let Some(Some(label)) = response
        .ctx
        .data(|data| data.get_temp::<Option<StackLabel>>(response.id))
    {
        response.context_menu(|ui| label_menu(ui, label, context));
    }
}

/// A click on `response` opens the source at `place`, and a right-click its function's menu.
pub(crate) fn link_to(response: Response, place: &SourcePlace, context: &ViewContext<'_>) {
    if response.clicked() {
        let function = TargetFunction::of(context.capture, place.function);
        context.request(ViewAction::ShowSource(function, place.line.clone()));
    }
    response.context_menu(|ui| label_menu(ui, StackLabel::Function(place.function), context));
    response.on_hover_cursor(egui::CursorIcon::PointingHand);
}

fn is_hook_of(hook: &Hook, module: &str, function: &str) -> bool {
    hook.function == function && (module.is_empty() || hook.is_in(module))
}

pub(crate) fn is_hooked(module: &str, function: &str, context: &ViewContext<'_>) -> bool {
    let mut hooks = context.game_settings().hooks.iter();
    hooks.any(|hook| is_hook_of(hook, module, function))
}

/// Hooks a function in the next capture, or stops hooking it.
pub(crate) fn set_hooked(module: &str, function: &str, is_hooked: bool, context: &ViewContext<'_>) {
    let new = is_hooked.then(|| Hook::exact(module, function));
    let (module, function) = (module.to_owned(), function.to_owned());
    context.edit_game_settings(move |game| {
        game.hooks
            .retain(|hook| !is_hook_of(hook, &module, &function));
        game.hooks.extend(new);
    });
}

/// Makes `name` define the frames of the game's next captures, and shows its frames in this one.
pub(crate) fn record_frames_of(name: String, context: &ViewContext<'_>) {
    context.request(ViewAction::AddFrameTrack(name.clone()));
    if !context.game_settings().frame_tracks.contains(&name) {
        context.edit_game_settings(|game| game.frame_tracks.push(name));
    }
}
