//! Records one case of `orbit-conformance`, with the validation layer below Orbit's.

use std::fs;
use std::process::Command;

use orbit_tests::{
    Driver, FAULT_LAYER, LAYER_ONLY, Outcome, Run, Sandbox, Table, TestCapture, VALIDATION_LAYER,
    validation_messages,
};
use serde_json::Value;

use crate::spans::SpanComparison;

const LOG: &str = "truth.csv";

pub(crate) struct CaseRunner {
    pub(crate) sandbox: Sandbox,
    arguments: Vec<String>,
    layers: Vec<&'static str>,
    faults: &'static str,
    options: Vec<&'static str>,
}

impl CaseRunner {
    pub(crate) fn new(name: &str, driver: Driver) -> Self {
        Self {
            sandbox: Sandbox::new().unprivileged().headless(driver),
            arguments: vec![name.into()],
            layers: vec![VALIDATION_LAYER],
            faults: "",
            options: LAYER_ONLY.into(),
        }
    }

    pub(crate) fn with_display(self, driver: Driver) -> Self {
        let sandbox = self.sandbox.graphical(driver);
        Self { sandbox, ..self }
    }

    pub(crate) fn minor_version(mut self, minor: u32) -> Self {
        self.arguments.push(format!("--minor-version={minor}"));
        self
    }

    /// Puts the fault layer next to the driver.
    pub(crate) fn faults(mut self, faults: &'static str) -> Self {
        self.layers.push(FAULT_LAYER);
        Self { faults, ..self }
    }

    /// Mesa 22 crashes when a command buffer ends a label that it did not begin, with or without
    /// Orbit. The fault layer passes no label on.
    pub(crate) fn hiding_labels_from_the_driver(self) -> Self {
        self.faults("")
    }

    /// Replaces the layers below Orbit's, from the top down.
    pub(crate) fn layers(self, layers: &[&'static str]) -> Self {
        let layers = layers.into();
        Self { layers, ..self }
    }

    pub(crate) fn options(mut self, options: &[&'static str]) -> Self {
        self.options.extend(options);
        self
    }

    pub(crate) fn command(&self) -> Command {
        let program = self.sandbox.built("orbit-samples", "orbit-conformance");
        let mut command = self.sandbox.command(program);
        command.args(&self.arguments).args(["--log", LOG]);
        command.args(self.layers.iter().map(|name| format!("--layer={name}")));
        self.sandbox.offer_layers(&mut command, self.faults);
        command
    }

    /// What the latest run has logged.
    pub(crate) fn truth(&self) -> Table {
        Table::parse(&fs::read_to_string(self.sandbox.path(LOG)).expect("read the log"))
    }

    /// Records the case, and asserts that validation has nothing to say about Orbit's work.
    #[track_caller]
    pub(crate) fn record(&self) -> RecordedCase<'_> {
        let recording = self.record_unchecked();
        self.assert_no_added_messages(recording.capture.outcome());
        recording
    }

    #[track_caller]
    pub(crate) fn record_unchecked(&self) -> RecordedCase<'_> {
        let capture = self.sandbox.record(&self.options, &self.command());
        RecordedCase::of(capture, self.truth())
    }

    #[track_caller]
    pub(crate) fn assert_no_added_messages(&self, outcome: &Outcome) {
        let messages = validation_messages(outcome);
        if !messages.is_empty() {
            let alone = validation_messages(&self.command().succeeds());
            let added: Vec<_> = messages.difference(&alone).collect();
            assert!(added.is_empty(), "Orbit causes {added:?}: {outcome}");
        }
    }
}

pub(crate) struct RecordedCase<'a> {
    pub(crate) capture: TestCapture<'a>,
    pub(crate) truth: Table,
    pub(crate) gpu: Table,
    pub(crate) report: Value,
}

impl<'a> RecordedCase<'a> {
    pub(crate) fn of(capture: TestCapture<'a>, truth: Table) -> Self {
        Self {
            gpu: capture.table("gpu"),
            report: capture.report(),
            capture,
            truth,
        }
    }

    /// A comparison of the capture with the log, to be adjusted and then asserted.
    pub(crate) fn compare(&self) -> SpanComparison<'_> {
        SpanComparison::of(&self.truth, &self.gpu)
    }

    /// Every span is there, exactly, and the layer has nothing to confess. Context switches may be
    /// lost: lavapipe can make more of them than a recorder without optimisation keeps up with.
    #[track_caller]
    pub(crate) fn assert_exact(&self) {
        self.compare().assert();
        let (lost, of_kernel) = (&self.report["lost_events"], self.capture.lost_by("kernel"));
        assert_eq!(*lost, of_kernel, "{}", self.report["losses"]);
        assert_eq!(self.notices(), [""; 0]);
    }

    /// What the capture says on behalf of the layer.
    pub(crate) fn notices(&self) -> Vec<&str> {
        let all = self.report["notices"]
            .as_array()
            .expect("a list of notices");
        let ours = all.iter().filter(|notice| notice["source"] == "layer");
        ours.filter_map(|notice| notice["message"].as_str())
            .collect()
    }

    #[track_caller]
    pub(crate) fn assert_says(&self, words: &str) {
        let notices = self.notices();
        let is_said = notices.iter().any(|notice| notice.contains(words));
        assert!(is_said, "no notice has {words:?}: {notices:?}");
    }
}
