//! Compares a capture's `gpu` table with the spans that a conformance case logged.

use std::collections::BTreeMap;

use orbit_tests::{Row, Table};

/// The allowance for calibration. A piece of a case's work takes several times as long.
const SLACK_NS: i64 = 100_000;

const KINDS: [&str; 4] = ["command-buffer", "marker", "render-pass", "queue-label"];

/// The executions of one kind and name on one queue: those logged, and those captured.
type SpanGroup<'a> = (Vec<&'a Row>, Vec<&'a Row>);

pub(crate) struct SpanComparison<'a> {
    truth: &'a Table,
    gpu: &'a Table,
    may_be_untimed: &'a [&'a str],
    is_estimated: bool,
}

impl<'a> SpanComparison<'a> {
    pub(crate) fn of(truth: &'a Table, gpu: &'a Table) -> Self {
        Self {
            truth,
            gpu,
            may_be_untimed: &[],
            is_estimated: false,
        }
    }

    /// Spans whose names begin like this may be approximate, untimed or missing, but never wrong.
    pub(crate) fn may_be_untimed(self, may_be_untimed: &'a [&'a str]) -> Self {
        Self {
            may_be_untimed,
            ..self
        }
    }

    /// Every span must have the right duration, and admit that its place is an estimate.
    pub(crate) fn estimated(self) -> Self {
        Self {
            is_estimated: true,
            ..self
        }
    }

    /// Asserts one row for each execution, with the right depth, submit, thread and times.
    #[track_caller]
    pub(crate) fn assert(&self) {
        let groups = self.groups();
        assert!(!groups.is_empty(), "the case logged no span");
        let faults = groups.iter().filter_map(|(key, group)| {
            let is_lenient = (self.may_be_untimed.iter()).any(|start| key.1.starts_with(start));
            let result = match is_lenient {
                true => self.check_leniently(group),
                false => self.check(group),
            };
            result.err().map(|fault| format!("{key:?}: {fault}"))
        });
        let mut faults: Vec<_> = faults.collect();
        if self.may_be_untimed.is_empty() {
            faults.extend(self.first_orphan());
        }
        assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    }

    fn groups(&self) -> BTreeMap<(&'a str, &'a str, &'a str), SpanGroup<'a>> {
        let mut groups = BTreeMap::<_, SpanGroup>::new();
        for row in (self.truth.iter()).filter(|row| KINDS.contains(&row.text("kind"))) {
            let key = (row.text("kind"), row.text("name"), row.text("queue"));
            groups.entry(key).or_default().0.push(row);
        }
        for row in self.gpu {
            let (kind, name, queue) = (row.text("origin"), row.text("name"), row.text("queue"));
            // Where the log has no name, any will do. A pass's name may also describe its target.
            let fits = |logged: &str, shown: &str| {
                logged == shown
                    || logged.is_empty()
                    || (kind == "render-pass" && shown.contains(logged))
            };
            let keys = groups.keys().copied();
            let keys = keys.filter(|key| key.0 == kind && fits(key.1, name) && fits(key.2, queue));
            let key = keys
                .max_by_key(|key| key.1.len())
                .unwrap_or((kind, name, queue));
            groups.entry(key).or_default().1.push(row);
        }
        for (logged, captured) in groups.values_mut() {
            logged.sort_by_key(|row| row.int("call_entry_ns"));
            captured.sort_by_key(|row| row.optional_int("submit_ns"));
        }
        groups
    }

    fn check(&self, (logged, captured): &SpanGroup) -> Result<(), String> {
        if logged.len() != captured.len() {
            return Err(format!("{} ran, {} captured", logged.len(), captured.len()));
        }
        let precision = if self.is_estimated {
            "approximate"
        } else {
            "exact"
        };
        for (logged, captured) in logged.iter().zip(captured) {
            let fault = match captured.text("precision") == precision {
                true => self.fault(logged, captured),
                false => Some("precision"),
            };
            if let Some(fault) = fault {
                return Err(format!(
                    "wrong {fault}\n  logged {logged:?}\n  captured {captured:?}"
                ));
            }
        }
        Ok(())
    }

    fn check_leniently(&self, (logged, captured): &SpanGroup) -> Result<(), String> {
        let mut candidates = logged.iter();
        for row in captured {
            if !candidates.any(|logged| self.fault(logged, row).is_none()) {
                return Err(format!(
                    "nothing like this ran: {row:?}\n  such as {:?}",
                    logged.first()
                ));
            }
        }
        Ok(())
    }

    fn fault(&self, logged: &Row, captured: &Row) -> Option<&'static str> {
        let bounds = |name| {
            (
                logged.int(&format!("{name}_min_ns")),
                logged.int(&format!("{name}_max_ns")),
            )
        };
        let within = |time, (min, max)| (min - SLACK_NS..=max + SLACK_NS).contains(&time);
        let (entry_ns, kind) = (logged.int("call_entry_ns"), logged.text("kind"));
        if !(entry_ns..=logged.int("call_return_ns")).contains(&captured.int("submit_ns")) {
            return Some("submit");
        }
        if captured.optional_int("tid") != Some(logged.int("tid")) {
            return Some("thread");
        }
        if kind != "render-pass" && captured.int("depth") != logged.int("depth") {
            return Some("depth");
        }
        let start = captured.optional_int("start_ns")?;
        let (starts, ends) = (bounds("start"), bounds("end"));
        if start < entry_ns || captured.end_ns() > logged.int("done_ns") {
            return Some("place: outside its submit and fence");
        }
        if self.is_estimated {
            let durations = (ends.0 - starts.1, ends.1 - starts.0);
            return (!within(captured.int("duration_ns"), durations)).then_some("duration");
        }
        let is_right = within(start, starts) && within(captured.end_ns(), ends);
        (captured.text("precision") == "exact" && !is_right).then_some("times")
    }

    /// A marker or secondary buffer that lies in nothing of the depth above it.
    fn first_orphan(&self) -> Option<String> {
        let timed = self.gpu.filter(|row| !row.text("start_ns").is_empty());
        // The table is in time order, but a parent may begin at its child's very nanosecond.
        let mut rows: Vec<_> =
            (timed.iter().filter(|row| row.text("kind") != "render-pass")).collect();
        rows.sort_by_key(|row| (row.int("start_ns"), row.int("depth")));
        let mut latest_ends = BTreeMap::new();
        for row in rows {
            let place = |depth| (row.text("kind"), row.text("queue"), depth);
            let (depth, parent_end) = (
                row.int("depth"),
                latest_ends.get(&place(row.int("depth") - 1)),
            );
            if depth > 0 && parent_end.is_none_or(|&end| row.end_ns() > end) {
                return Some(format!("outside its parent: {row:?}"));
            }
            latest_ends.insert(place(depth), row.end_ns());
        }
        None
    }
}
