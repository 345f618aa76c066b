//! The pictures of the HTML report: the frame graph, a critical path and a flame graph.

use std::cmp::Reverse;
use std::fmt::{self, Write};
use std::hash::BuildHasher;

use orbit_analysis::explain::{CauseKind, EvidenceTrack, Hitch};
use orbit_analysis::frames::Frame;
use orbit_analysis::samples::{CallTree, Profile, StackLabel};
use orbit_analysis::stats::Sorted;
use orbit_analysis::units;
use rustc_hash::FxBuildHasher;

use super::subject::Report;

/// The plot of the frame graph, in the units of its picture.
const COLUMNS: usize = 1000;
const LEFT: f64 = 60.0;
const TOP: f64 = 22.0;
const HEIGHT: f64 = 150.0;
/// No two markers are closer than this many columns.
const MARKER_COLUMNS: usize = 8;
/// Narrower boxes of a flame graph are left out, as a share of its width.
const NARROWEST_FLAME: f64 = 0.01;
const MOST_FLAMES: usize = 150;
const FLAME_HEIGHT: u32 = 18;
/// The style sheet has this many fills for functions.
const FILLS: u64 = 6;

/// A text from the capture as HTML, for an element or for an attribute in quotes.
pub(super) fn text(report: &Report<'_>, text: &str) -> String {
    let public = report.public(text).replace('&', "&amp;");
    public
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn polygon(kind: CauseKind, [x, y]: [f64; 2], radius: f64) -> String {
    let corners = kind.shape().iter().map(|[dx, dy]| {
        format!(
            "{:.1},{:.1}",
            x + radius * f64::from(*dx),
            y + radius * f64::from(*dy)
        )
    });
    let paint = match kind.is_hollow() {
        true => r#"fill="transparent" stroke-width="1.5" stroke-linejoin="round" stroke"#,
        false => "fill",
    };
    format!(
        r##"<polygon points="{}" {paint}="#{:06x}"/>"##,
        Vec::from_iter(corners).join(" "),
        kind.color()
    )
}

/// A kind's marker and its name.
pub(super) fn kind_label(kind: CauseKind) -> String {
    let marker = polygon(kind, [6.0, 6.0], 5.0);
    format!(
        r#"<span class="kind"><svg viewBox="0 0 12 12" aria-hidden="true">{marker}</svg>{}</span>"#,
        kind.label()
    )
}

/// Each column shows the longest of its frames. The markers of the hitches that are `linked` lead to them.
pub(super) fn frame_graph(report: &Report<'_>, linked: &[usize], out: &mut String) -> fmt::Result {
    let (first, frames) = (
        report.numbers.start,
        &report.track.frames[report.numbers.clone()],
    );
    let durations = Sorted::from_iter(frames.iter().map(Frame::duration));
    let (Some(median), Some(longest)) = (durations.median(), durations.percentile(100)) else {
        return Ok(());
    };
    let top = (longest as f64).min(median as f64 * 8.0).max(1.0);
    let y_of = |ns: u64| TOP + HEIGHT * (1.0 - (ns as f64 / top).min(1.0));
    let x_of = |index: usize| LEFT + (index * COLUMNS) as f64 / frames.len() as f64;
    let (right, bottom) = (x_of(frames.len()), TOP + HEIGHT);
    write!(
        out,
        r#"<svg id="frames" viewBox="0 0 {} {}" role="img" aria-label="Frame times">"#,
        right + 10.0,
        bottom + 22.0
    )?;
    for share in [0.0, 0.5, 1.0] {
        let (y, label) = (
            y_of((top * share) as u64),
            units::duration((top * share) as u64),
        );
        write!(
            out,
            r#"<path class="grid" d="M{LEFT} {y:.0}H{right}"/><text x="{}" y="{:.0}" text-anchor="end">{label}</text>"#,
            LEFT - 6.0,
            y + 4.0
        )?;
    }
    for (index, anchor) in [
        (0, "start"),
        (frames.len() / 2, "middle"),
        (frames.len() - 1, "end"),
    ] {
        let at = units::duration(
            frames[index]
                .start
                .saturating_sub(report.capture.range().start),
        );
        write!(
            out,
            r#"<text x="{:.0}" y="{}" text-anchor="{anchor}">frame {}, {at}</text>"#,
            x_of(index),
            bottom + 16.0,
            first + index
        )?;
    }
    let per_column = frames.len().div_ceil(COLUMNS);
    write!(out, r#"<path class="bars" d="M{LEFT} {bottom}"#)?;
    for (column, run) in frames.chunks(per_column).enumerate() {
        let longest = run.iter().map(Frame::duration).max().unwrap_or(0);
        write!(
            out,
            "V{:.1}H{:.1}",
            y_of(longest),
            x_of(column * per_column + run.len())
        )?;
    }
    write!(out, r#"V{bottom}Z"/>"#)?;

    let mut hitches = Vec::from_iter(&report.explanation.hitches);
    hitches.sort_by_key(|it| Reverse(it.excess()));
    let mut taken: Vec<f64> = Vec::new();
    for hitch in hitches {
        let x = x_of(hitch.frame - first).midpoint(x_of(hitch.frame - first + 1));
        if taken
            .iter()
            .any(|other| (x - other).abs() < MARKER_COLUMNS as f64)
        {
            continue;
        }
        taken.push(x);
        let link = linked
            .contains(&hitch.frame)
            .then(|| format!(r##" href="#frame-{}""##, hitch.frame));
        let (kind, y) = (hitch.kind(), y_of(hitch.duration_ns));
        write!(
            out,
            "<a{}><title>{}: {}</title>",
            link.unwrap_or_default(),
            report.describe(hitch),
            kind.label()
        )?;
        write!(
            out,
            r##"<path d="M{x:.1} {y:.1}V{bottom}" stroke="#{:06x}" stroke-width="2"/>"##,
            kind.color()
        )?;
        write!(out, "{}</a>", polygon(kind, [x, y - 9.0], 6.0))?;
    }
    out.write_str("</svg>")
}

/// A row for each step from the frame's thread to the cause, with a bar for when in the frame it was.
pub(super) fn critical_path(report: &Report<'_>, hitch: &Hitch, out: &mut String) -> fmt::Result {
    let Some(cause) = hitch.causes.first().filter(|it| !it.evidence.is_empty()) else {
        return Ok(());
    };
    let percent = |time: u64| {
        (100.0 * time.saturating_sub(hitch.start_ns) as f64 / hitch.duration_ns.max(1) as f64)
            .min(100.0)
    };
    out.write_str(r#"<h4>Critical path</h4><div class="path">"#)?;
    for (index, step) in cause.evidence.iter().enumerate() {
        let name = match step.track {
            EvidenceTrack::Thread(tid) => StackLabel::Thread(tid).name(report.capture),
            EvidenceTrack::GpuQueue(_) => "GPU".into(),
        };
        let (left, right) = (percent(step.range.start), percent(step.range.end));
        let (class, label, fill) = match index < cause.chain.len() {
            true => ("wait", "waits", String::new()),
            false => (
                "work",
                cause.kind.label(),
                format!(";background:#{:06x}", cause.kind.color()),
            ),
        };
        write!(
            out,
            r#"<span>{}</span><div><b class="{class}" style="left:{left:.1}%;width:{:.1}%{fill}">{label}</b></div>"#,
            text(report, &name),
            right - left
        )?;
    }
    out.write_str("</div>")
}

/// Where the threads on the critical path spent the frame, running or waiting.
pub(super) fn flame_graph(report: &Report<'_>, hitch: &Hitch, out: &mut String) -> fmt::Result {
    let (capture, frame) = (report.capture, report.track.frames[hitch.frame]);
    let mut tids = hitch.path_threads();
    if tids.is_empty() {
        tids.push(frame.tid);
    }
    let mut tree = Profile::of_wall_time(capture, &tids, &frame.range()).top_down_by_thread();
    let mut flames = tree.flames(CallTree::ROOT, NARROWEST_FLAME);
    flames.retain(|it| it.depth > 0);
    // A caller is at least as wide as its callees, so none is left hanging.
    flames.sort_by(|a, b| b.width.total_cmp(&a.width));
    flames.truncate(MOST_FLAMES);
    let Some(levels) = flames.iter().map(|it| it.depth).max().filter(|it| *it > 1) else {
        return Ok(());
    };
    write!(
        out,
        r#"<h4>Where those threads spent the frame</h4><div class="flames" style="height:{}px">"#,
        levels * FLAME_HEIGHT
    )?;
    for flame in flames {
        let node = tree.node(flame.node);
        let (name, time) = (
            node.label.name(capture),
            units::duration(node.inclusive.weight),
        );
        let fill = match node.label {
            StackLabel::Function(_) | StackLabel::Address(_) => {
                format!(r#" class="f{}""#, FxBuildHasher.hash_one(&name) % FILLS)
            }
            _ => String::new(),
        };
        write!(
            out,
            r#"<i{fill} style="top:{}px;left:{:.1}%;width:{:.1}%" title="{}: {time}">{}</i>"#,
            (flame.depth - 1) * FLAME_HEIGHT,
            flame.left * 100.0,
            flame.width * 100.0,
            text(report, &name),
            text(report, &node.label.short_name(capture)),
        )?;
    }
    out.write_str("</div>")
}
