//! Numbers as spreadsheets write them.

/// What begins a number's fraction. The other mark groups its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    fn of(character: char) -> Self {
        if character == ',' {
            Self::Comma
        } else {
            Self::Point
        }
    }

    fn other(self) -> Self {
        if self == Self::Comma {
            Self::Point
        } else {
            Self::Comma
        }
    }

    pub(crate) fn parse(self, cell: &str) -> Option<f64> {
        if self == Self::Point
            && let Ok(number) = cell.parse()
        {
            return Some(number);
        }
        let plain = cell.chars().filter_map(|character| match character {
            '.' | ',' => (Self::of(character) == self).then_some('.'),
            '\'' | '’' | ' ' | '\u{a0}' | '\u{202f}' => None,
            other => Some(other),
        });
        plain.collect::<String>().parse().ok()
    }

    /// The mark to read a whole number with. In one, a mark that may group thousands does.
    pub(crate) fn for_integer(self, cell: &str) -> Self {
        match reading(cell) {
            Some(MarkReading::Sure(mark)) => mark,
            Some(MarkReading::Either(mark)) => mark.other(),
            None => self,
        }
    }
}

enum MarkReading {
    Sure(DecimalMark),
    /// Such as `1,284`, whose one mark may be either kind.
    Either(DecimalMark),
}

fn reading(cell: &str) -> Option<MarkReading> {
    let (whole, fraction) = cell.rsplit_once(['.', ','])?;
    let last = cell[whole.len()..].chars().next()?;
    let mark = DecimalMark::of(last);
    let is_group = fraction.len() == 3 && fraction.bytes().all(|byte| byte.is_ascii_digit());
    Some(if whole.contains(last) {
        MarkReading::Sure(mark.other())
    } else if is_group && (1..=3).contains(&whole.len()) && !whole.starts_with('0') {
        MarkReading::Either(mark)
    } else {
        MarkReading::Sure(mark)
    })
}

/// What the numbers of a file show of its decimal mark.
#[derive(Default)]
pub(crate) struct MarkEvidence {
    sure: [bool; 2],
    /// The last mark that could be either kind.
    seen: Option<DecimalMark>,
}

impl MarkEvidence {
    pub(crate) fn consider(&mut self, cell: &str) {
        match reading(cell) {
            Some(MarkReading::Sure(mark)) => self.sure[mark as usize] = true,
            Some(MarkReading::Either(mark)) => self.seen = Some(mark),
            None => {}
        }
    }

    /// `None` if both marks are used so.
    pub(crate) fn decide(&self) -> Option<DecimalMark> {
        match self.sure {
            [true, true] => None,
            [true, false] => Some(DecimalMark::Point),
            [false, true] => Some(DecimalMark::Comma),
            // Were it the wrong guess, the unit of frame times would make up for it or be refused.
            [false, false] => Some(self.seen.unwrap_or(DecimalMark::Point)),
        }
    }
}
