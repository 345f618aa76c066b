//! Notices a stack that unwinds without an error and yet does not end where its thread began.

use orbit_capture::Location;

/// A root must have been seen this often before it can make another root unusual.
const ESTABLISHED: u32 = 3;
const MOST_ROOTS: usize = 16;

/// One thread's outermost calls, with how often each was seen.
#[derive(Default)]
pub(super) struct StackRoots(Vec<(Location, u32)>);

impl StackRoots {
    /// Counts `root`, and says whether no other has been seen more often.
    pub(super) fn is_usual(&mut self, root: Location) -> bool {
        let known = self.0.iter().position(|(known, _)| *known == root);
        let index = known.unwrap_or_else(|| {
            self.0.truncate(MOST_ROOTS - 1);
            self.0.push((root, 0));
            self.0.len() - 1
        });
        let count = self.0[index].1.saturating_add(1);
        self.0[index].1 = count;
        (self.0.iter()).all(|&(_, other)| other <= count || other < ESTABLISHED)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_first_stack_does_not_set_the_standard() {
        let mut roots = StackRoots::default();
        let verdicts = [9, 1, 1, 1, 9, 1].map(|address| {
            roots.is_usual(Location {
                address,
                ..Location::default()
            })
        });
        assert_eq!(verdicts, [true, true, true, true, false, true]);
    }
}
