//! The tabs below the timeline. To add one, write its file, and name it twice in this one.

mod bar;
mod profile;
mod tab;

mod compare;
mod flame_graph;
pub(crate) mod hitches;
mod hooks;
mod live;
pub(crate) mod log;
mod sampling;
pub(crate) mod selection;
pub(crate) mod source;
mod symbols;
pub(crate) mod trees;

pub(crate) use self::bar::TabBar;
use self::bar::TabGroup;

/// A new set of tabs, grouped by task, from left to right.
pub(crate) fn all() -> Vec<TabGroup> {
    let profile = profile::SharedProfile::default();
    vec![
        TabGroup::lone(Box::new(hitches::HitchesTab)),
        TabGroup::lone(Box::new(source::SourceTab::default())),
        TabGroup::lone(Box::new(selection::SelectionTab)),
        TabGroup::new(
            "Profile",
            vec![
                Box::new(sampling::SamplingTab::new(profile.clone())),
                Box::new(trees::CallTreeTab::new(profile.clone(), true)),
                Box::new(trees::CallTreeTab::new(profile.clone(), false)),
                Box::new(flame_graph::FlameGraphTab::new(profile)),
                Box::new(live::LiveTab::new()),
            ],
        ),
        TabGroup::lone(Box::new(compare::CompareTab::default())),
        TabGroup::new(
            "Setup",
            vec![
                Box::new(symbols::SymbolsTab::default()),
                Box::new(hooks::HooksTab::default()),
                Box::new(log::LogTab),
            ],
        ),
    ]
}
