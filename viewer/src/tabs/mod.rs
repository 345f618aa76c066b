//! The tabs below the timeline. To add one, write its file, and name it twice in this one.

mod bar;
mod profile;
mod tab;

mod compare;
mod export;
mod flame_graph;
pub(crate) mod hitches;
mod hooks;
mod live;
pub(crate) mod log;
mod sampling;
pub(crate) mod selection;
pub(crate) mod source;
mod symbols;
mod trees;

pub(crate) use self::bar::TabBar;
use self::tab::Tab;

/// A new set of tabs, from left to right.
pub(crate) fn all() -> Vec<Box<dyn Tab>> {
    let profile = profile::SharedProfile::default();
    vec![
        Box::new(selection::SelectionTab),
        Box::new(hitches::HitchesTab::default()),
        Box::new(live::LiveTab::new()),
        Box::new(sampling::SamplingTab::new(profile.clone())),
        Box::new(trees::CallTreeTab::new(profile.clone(), true)),
        Box::new(trees::CallTreeTab::new(profile.clone(), false)),
        Box::new(flame_graph::FlameGraphTab::new(profile)),
        Box::new(source::SourceTab::default()),
        Box::new(symbols::SymbolsTab::default()),
        Box::new(hooks::HooksTab::default()),
        Box::new(compare::CompareTab::default()),
        Box::new(export::ExportTab::new()),
        Box::new(log::LogTab),
    ]
}
