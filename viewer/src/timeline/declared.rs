//! The default look of a kind of track: a row of boxes or ticks, which follows from its declaration.

use egui::Rangef;
use orbit_capture::{Cell, Lane, Timing, Track, TrackDeclaration};

use super::lanes::{SpanStyle, named, spans, ticks};
use super::pass::PaintPass;
use crate::theme;

pub(super) fn paint<'a>(
    pass: &mut PaintPass<'a>,
    (track, declaration): (&Track, &TrackDeclaration),
    lane: &Lane,
    y: Rangef,
) {
    let table = declaration.table;
    let style = |pass: &mut PaintPass<'a>, row| {
        let label = match lane.get_dyn(row).label() {
            Some(Cell::Name(name)) => return named(pass, name, None, false),
            Some(Cell::Text(label)) => label,
            _ => table,
        };
        SpanStyle {
            label,
            ..SpanStyle::plain(theme::fill_of(label))
        }
    };
    match declaration.events.timing() {
        Timing::Moment => ticks(pass, track, lane, y, |pass, row| {
            (theme::lighter(style(pass, row).fill), 1.0)
        }),
        Timing::Span | Timing::NestedSpan => {
            spans(pass, track, lane, y, |pass, row, _| style(pass, row))
        }
    }
}
