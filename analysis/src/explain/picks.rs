//! Picks out of an explanation what a reader is shown first.

use super::verdict::{EvidenceTrack, Explanation, Hitch};

/// Every game spends this many frames starting up.
const START_UP_FRAMES: usize = 5;

impl Explanation {
    /// The hitch that lost most time. One of the first frames is taken only if there is no other.
    pub fn worst_hitch(&self) -> Option<&Hitch> {
        (self.hitches.iter()).max_by_key(|it| (it.frame >= START_UP_FRAMES, it.excess()))
    }

    /// What was found besides the hitches, each as a summary and its remedy.
    pub fn findings_with_remedies(&self) -> impl Iterator<Item = (&str, &str)> {
        self.findings
            .iter()
            .map(|it| (it.summary.as_str(), it.remedy.as_str()))
    }

    /// The hitch at this frame.
    pub fn hitch(&self, frame: usize) -> Option<&Hitch> {
        let index = self.hitches.binary_search_by_key(&frame, |it| it.frame);
        Some(&self.hitches[index.ok()?])
    }
}

impl Hitch {
    /// The threads on the critical path of its largest cause, from the frame's own to the culprit's.
    pub fn path_threads(&self) -> Vec<u32> {
        let mut tids = Vec::new();
        for evidence in self.causes.iter().take(1).flat_map(|it| &it.evidence) {
            match evidence.track {
                EvidenceTrack::Thread(tid) if !tids.contains(&tid) => tids.push(tid),
                _ => {}
            }
        }
        tids
    }
}
