//! The report's functions and call trees: of CPU time, page faults and waits.

use std::io::{self, Write};

use orbit_analysis::samples::{
    CallTree, CallTreeNode, Cost, FunctionCost, Measure, Profile, StackLabel, failure_advice,
    failure_name,
};
use orbit_analysis::units::{count, counted, duration};
use orbit_capture::Capture;
use serde_json::{Map, Value, json};

use super::{ReportRequest, members};
use crate::text::TextTable;

/// JSON leaves out the nodes of a tree below this share, of which there can be millions.
const LEAST_JSON_SHARE: f64 = 0.0001;
/// Deeper nodes state their depth instead of being indented further.
const DEEPEST_INDENT: u32 = 48;
const FAULTING_FUNCTIONS: usize = 5;

/// One measure of the selection.
struct ProfileSection<'a> {
    capture: &'a Capture,
    measure: Measure,
    profile: Profile,
}

pub(super) fn json(request: &ReportRequest) -> Map<String, Value> {
    let cpu = ProfileSection::new(request, Measure::Cpu);
    let faults = ProfileSection::new(request, Measure::PageFaults);
    let failures = cpu.profile.failures();
    let errors = failures.iter().map(|(status, cost)| {
        json!({ "status": status.label(), "samples": cost.samples, "advice": failure_advice(*status) })
    });
    let threads = cpu.profile.threads().into_iter().map(|(tid, cost)| {
        let name = request.capture.thread(tid).map(|thread| &thread.name);
        json!({ "tid": tid, "name": name, "samples": cost.samples })
    });
    let mut object = members(json!({
        "samples": {
            "total": cpu.profile.total().samples,
            "total_ns": cpu.profile.total().weight,
            "unwind_errors": failures.values().map(|cost| cost.samples).sum::<u64>(),
            "errors": Value::from_iter(errors),
            "threads": Value::from_iter(threads),
        },
        "functions": cpu.json_functions(),
        "page_faults": {
            "samples": faults.profile.total().samples,
            "faults": faults.profile.total().weight,
            "functions": faults.json_functions(),
        },
    }));

    let mut weighed = cpu;
    if request.waiting {
        weighed = ProfileSection::new(request, Measure::Waiting);
        let wakers = ProfileSection::new(request, Measure::WakeUps);
        object.extend(members(json!({
            "waits": {
                "total": weighed.profile.total().samples,
                "total_ns": weighed.profile.total().weight,
                "without_stack_ns": weighed.without_stack().weight,
                "functions": weighed.json_functions(),
            },
            "wakers": {
                "total": wakers.profile.total().samples,
                "functions": wakers.json_functions(),
            },
        })));
    }
    if request.top_down {
        object.insert(
            "top_down".into(),
            weighed.json_tree(weighed.profile.top_down()),
        );
    }
    if request.bottom_up {
        object.insert(
            "bottom_up".into(),
            weighed.json_tree(weighed.profile.bottom_up()),
        );
    }
    object
}

pub(super) fn text(request: &ReportRequest, out: &mut dyn Write) -> io::Result<()> {
    let measure = if request.waiting {
        Measure::Waiting
    } else {
        Measure::Cpu
    };
    let section = ProfileSection::new(request, measure);
    if section.profile.total().samples > 0 {
        section.heading(out)?;
        section.functions(request.limit, out)?;
        section.gaps(out)?;
        // The default limit of 20 shows half a percent.
        let least_share = 0.1 / request.limit.max(1) as f64;
        if request.top_down {
            section.tree("Top-down", section.profile.top_down(), least_share, out)?;
        }
        if request.bottom_up {
            section.tree("Bottom-up", section.profile.bottom_up(), least_share, out)?;
        }
    } else if request.top_down || request.bottom_up || request.waiting {
        let missing = if request.waiting { "waits" } else { "samples" };
        writeln!(out, "\nThere are no {missing} in this part of the capture.")?;
    }

    let (measure, limit) = match request.waiting {
        true => (Measure::WakeUps, request.limit),
        false => (Measure::PageFaults, request.limit.min(FAULTING_FUNCTIONS)),
    };
    let section = ProfileSection::new(request, measure);
    if section.profile.total().samples > 0 {
        section.heading(out)?;
        section.functions(limit, out)?;
    }
    Ok(())
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// Visits the nodes below the root that have at least `least_share` of it, with their parents' cost.
fn visit(mut tree: CallTree, least_share: f64, mut each: impl FnMut(&CallTreeNode, Cost)) {
    let mut above = Vec::new();
    tree.walk(|_, node| {
        above.truncate(node.depth as usize);
        if let (Some(&total), Some(&parent)) = (above.first(), above.last()) {
            if node.inclusive.share_of(total) < least_share {
                return false;
            }
            each(node, parent);
        }
        above.push(node.inclusive);
        true
    });
}

impl<'a> ProfileSection<'a> {
    fn new(request: &ReportRequest<'a>, measure: Measure) -> Self {
        Self {
            capture: request.capture,
            measure,
            profile: Profile::new(request.capture, &request.selection, measure),
        }
    }

    fn without_stack(&self) -> Cost {
        let stack = self.profile.stacks_of(StackLabel::NoStack).next();
        stack.map(|stack| stack.cost).unwrap_or_default()
    }

    fn json_row(&self, label: StackLabel, inclusive: Cost, exclusive: Cost) -> Map<String, Value> {
        let mut row = members(json!({
            "name": label.name(self.capture),
            "module": label.module(self.capture),
            "inclusive": inclusive.samples,
            "exclusive": exclusive.samples,
        }));
        let unit = match self.measure {
            Measure::Cpu | Measure::Waiting => "ns",
            Measure::PageFaults => "faults",
            Measure::WakeUps => return row,
        };
        row.insert(format!("inclusive_{unit}"), inclusive.weight.into());
        row.insert(format!("exclusive_{unit}"), exclusive.weight.into());
        row
    }

    fn json_functions(&self) -> Value {
        let row = |it: FunctionCost| self.json_row(it.label, it.inclusive, it.exclusive);
        self.profile.functions().into_iter().map(row).collect()
    }

    /// A flat list, since JSON readers refuse to nest as deeply as programs recurse.
    fn json_tree(&self, tree: CallTree) -> Value {
        let mut rows = Vec::new();
        visit(tree, LEAST_JSON_SHARE, |node, _| {
            let row = rows.push_mut(self.json_row(node.label, node.inclusive, node.exclusive));
            row.insert("depth".into(), (node.depth - 1).into());
        });
        rows.into()
    }

    fn amount(&self, cost: Cost) -> String {
        match self.measure {
            Measure::Cpu | Measure::WakeUps => count(cost.samples),
            Measure::Waiting => duration(cost.weight),
            Measure::PageFaults => count(cost.weight),
        }
    }

    fn share(&self, cost: Cost) -> String {
        percent(cost.share_of(self.profile.total()))
    }

    fn heading(&self, out: &mut dyn Write) -> io::Result<()> {
        let Cost { weight, samples } = self.profile.total();
        let threads = counted(self.profile.threads().len() as u64, "thread");
        let covers = self.capture.facts().get("sampling-covers");
        let time = match weight {
            0 => String::new(),
            _ if covers.is_some_and(|it| it == "user") => {
                format!(", {} outside the kernel", duration(weight))
            }
            _ if self.capture.facts().contains_key("sampling-method") => {
                format!(", {} (thinner than with perf events)", duration(weight))
            }
            _ => format!(", {}", duration(weight)),
        };
        let heading = match self.measure {
            Measure::Cpu => format!("CPU: {} of {threads}{time}", counted(samples, "sample")),
            Measure::Waiting => {
                format!(
                    "Waiting: {} of {threads}, {}",
                    counted(samples, "wait"),
                    duration(weight)
                )
            }
            Measure::PageFaults => {
                format!(
                    "Page faults: about {}, from {}",
                    count(weight),
                    counted(samples, "sample")
                )
            }
            Measure::WakeUps => format!("Wakers: {} by {threads}", counted(samples, "wake-up")),
        };
        writeln!(out, "\n{heading}")
    }

    fn functions(&self, limit: usize, out: &mut dyn Write) -> io::Result<()> {
        let mut functions = self.profile.functions();
        if matches!(self.measure, Measure::Waiting | Measure::WakeUps) {
            // Every such stack ends in a system call, and its callers are what is of interest.
            functions.sort_by_key(|function| std::cmp::Reverse(function.inclusive));
        }
        let mut table = TextTable::new(&["exclusive", "", "inclusive", "", "<module", "<function"]);
        for function in functions.iter().take(limit) {
            table.row([
                &self.amount(function.exclusive),
                &self.share(function.exclusive),
                &self.amount(function.inclusive),
                &self.share(function.inclusive),
                function.label.module(self.capture).unwrap_or_default(),
                &function.label.short_name(self.capture),
            ]);
        }
        table.write(out)?;
        match functions.len().saturating_sub(limit) {
            0 => Ok(()),
            more => writeln!(out, "  and {} more", count(more as u64)),
        }
    }

    fn gaps(&self, out: &mut dyn Write) -> io::Result<()> {
        for (&status, &cost) in self.profile.failures() {
            let (share, name, advice) = (
                self.share(cost),
                failure_name(status),
                failure_advice(status),
            );
            writeln!(
                out,
                "  {share} ({}) incomplete, {name}: {advice}",
                self.amount(cost)
            )?;
        }
        match self.without_stack() {
            Cost { samples: 0, .. } => Ok(()),
            cost => writeln!(
                out,
                "  {} ({}) without a stack",
                self.share(cost),
                self.amount(cost)
            ),
        }
    }

    fn tree(
        &self,
        title: &str,
        tree: CallTree,
        least_share: f64,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let least = format!("{:.3}", least_share * 100.0);
        let least = least.trim_end_matches('0').trim_end_matches('.');
        writeln!(
            out,
            "\n{title}, down to {least}% (a higher --limit shows more)"
        )?;
        let mut table = TextTable::new(&["inclusive", "", "of parent", "exclusive", "<function"]);
        visit(tree, least_share, |node, parent| {
            let indent = " ".repeat((node.depth - 1).min(DEEPEST_INDENT) as usize);
            let depth = match node.depth - 1 {
                ..=DEEPEST_INDENT => String::new(),
                depth => format!("({depth}) "),
            };
            table.row([
                self.amount(node.inclusive),
                self.share(node.inclusive),
                percent(node.inclusive.share_of(parent)),
                self.amount(node.exclusive),
                format!("{indent}{depth}{}", node.label.short_name(self.capture)),
            ]);
        });
        table.write(out)
    }
}
