//! Progress and questions for the user while a connection is being made.

/// Shows progress and asks questions, on a terminal or in a dialog.
pub trait Prompter {
    /// Says what is being done now.
    fn progress(&self, step: &str);

    /// `None` if they would rather not answer.
    fn ask(&self, question: &str, is_secret: bool) -> Option<String>;

    /// Whether they are at a terminal, on which `ssh` can ask its own questions.
    fn is_terminal(&self) -> bool;

    fn has_cancelled(&self) -> bool {
        false
    }
}
