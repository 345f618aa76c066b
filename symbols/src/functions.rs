//! A module's functions, by address and by name.

use std::ops::Range;
use std::sync::OnceLock;

use memchr::memmem::Finder;

use crate::names::{self, demangle};

/// Names may share their bytes in a string table, so a small file could otherwise describe terabytes of them.
const MOST_NAME_BYTES: usize = 2 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FunctionKind {
    Plain,
    /// The rarely run part of a function, `NAME.cold`. It is jumped to, never called.
    Fragment,
    /// The resolver that picks an implementation of this name when the module loads.
    Indirect,
    /// A PLT stub.
    Stub,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionSymbol {
    /// Demangled.
    pub name: String,
    pub linkage_name: String,
    pub address: u64,
    pub size: u64,
    pub kind: FunctionKind,
}

/// In order of preference among the names of one address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    /// From a PDB file, which knows the parameters too.
    Described,
    Global,
    Local,
    /// An assembler label, with no type.
    Label,
}

pub(crate) struct RawSymbol<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) address: u64,
    pub(crate) size: u64,
    pub(crate) kind: FunctionKind,
    pub(crate) binding: Binding,
}

#[derive(Clone)]
struct FunctionEntry {
    address: u64,
    size: u32,
    name: Range<u32>,
    kind: FunctionKind,
    binding: Binding,
}

impl FunctionEntry {
    fn end(&self) -> u64 {
        self.address.saturating_add(self.size.into())
    }

    fn name<'a>(&self, names: &'a str) -> &'a str {
        &names[self.name.start as usize..self.name.end as usize]
    }
}

/// Sorted by address. An address with several names has an entry for each, the best known first.
#[derive(Default)]
pub struct Functions {
    entries: Vec<FunctionEntry>,
    names: String,
    searchable: OnceLock<Vec<SearchText>>,
}

/// The demangled names of a run of entries, in lower case and end to end, so that a search is one pass over memory.
struct SearchText {
    first: usize,
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Functions {
    pub(crate) fn push(&mut self, symbol: RawSymbol<'_>) {
        if self.names.len() + symbol.name.len() > MOST_NAME_BYTES {
            return;
        }
        let name = String::from_utf8_lossy(symbol.name);
        // `.symtab` spells out versions, as in `memcpy@@GLIBC_2.14`, where `.dynsym` does not.
        let is_versioned = symbol.kind != FunctionKind::Stub
            && symbol.binding != Binding::Described
            && name.starts_with(|c| c != '?' && c != '@');
        let name = name
            .split_once('@')
            .filter(|_| is_versioned)
            .map_or(&*name, |(plain, _)| plain);
        let kind = if name.ends_with(".cold") || name.contains(".cold.") {
            FunctionKind::Fragment
        } else {
            symbol.kind
        };
        let start = self.names.len() as u32;
        self.names.push_str(name);
        self.entries.push(FunctionEntry {
            address: symbol.address,
            size: symbol.size.try_into().unwrap_or(0),
            name: start..self.names.len() as u32,
            kind,
            binding: symbol.binding,
        });
    }

    /// Sorts what was pushed. `limit` tells how far a function that came without a size can reach at most.
    pub(crate) fn finish(&mut self, limit: impl Fn(u64) -> u64) {
        let Self { entries, names, .. } = self;
        let preference = |entry: &FunctionEntry| {
            let name = entry.name(names);
            let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
            (
                entry.kind != FunctionKind::Stub,
                entry.binding,
                underscores,
                name.len(),
                name,
            )
        };
        entries.sort_unstable_by(|a, b| {
            a.address
                .cmp(&b.address)
                .then_with(|| preference(a).cmp(&preference(b)))
        });

        let mut kept: Vec<FunctionEntry> = Vec::with_capacity(entries.len());
        let mut covered_until = 0;
        let mut seen = rustc_hash::FxHashSet::default();
        let mut groups = entries.chunk_by(|a, b| a.address == b.address).peekable();
        while let Some(group) = groups.next() {
            let address = group[0].address;
            let mut size = group.iter().map(|entry| entry.size).max().unwrap_or(0);
            if size == 0 {
                if address < covered_until {
                    continue;
                }
                let next = groups.peek().map_or(u64::MAX, |next| next[0].address);
                size = next
                    .min(limit(address))
                    .saturating_sub(address)
                    .try_into()
                    .unwrap_or(0);
            }
            covered_until = covered_until.max(address.saturating_add(size.into()));
            seen.clear();
            let distinct = group
                .iter()
                .filter(|entry| group.len() == 1 || seen.insert(entry.name(names)));
            kept.extend(distinct.map(|entry| FunctionEntry {
                size,
                ..entry.clone()
            }));
        }
        *entries = kept;
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// # Panics
    /// If `index` is not below [`Self::len`].
    pub fn get(&self, index: usize) -> FunctionSymbol {
        let entry = &self.entries[index];
        let linkage_name = entry.name(&self.names);
        FunctionSymbol {
            name: demangle(linkage_name).into_owned(),
            linkage_name: linkage_name.to_owned(),
            address: entry.address,
            size: entry.size.into(),
            kind: entry.kind,
        }
    }

    /// The whole table, to send to another machine.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.entries.iter().map(|entry| Symbol {
            address: entry.address,
            size: entry.size.into(),
            kind: entry.kind,
            name: entry.name(&self.names).to_owned(),
        })
    }

    /// The function that holds `address`. One that merely ends before it does not count.
    pub fn containing(&self, address: u64) -> Option<usize> {
        // Hand-written functions can lie inside each other.
        const NESTED: usize = 16;
        let before = &self.entries[..self
            .entries
            .partition_point(|entry| entry.address <= address)];
        let start = before
            .iter()
            .rev()
            .take(NESTED)
            .find(|entry| address < entry.end())?
            .address;
        Some(before.partition_point(|entry| entry.address < start))
    }

    /// The functions that `name` means: those that match exactly or, failing that, without their parameters, without
    /// their namespace, or as a specialised copy. Several results mean that it is ambiguous.
    pub fn find(&self, name: &str) -> Vec<FunctionSymbol> {
        let name = name.trim();
        // Most identifiers appear in the mangled name as they are, which saves demangling the others.
        let identifier = names::last_identifier(name);
        let is_literal = identifier
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !identifier.starts_with("operator")
            && !name.starts_with("std::");
        let finder = Finder::new(if is_literal { identifier } else { "" });
        let mut found: Vec<_> = (self.entries.iter().enumerate())
            .filter(|(_, entry)| finder.find(entry.name(&self.names).as_bytes()).is_some())
            .filter_map(|(index, _)| {
                let function = self.get(index);
                let rank = if function.linkage_name == name {
                    0
                } else {
                    names::match_rank(&function.name, name)?
                };
                Some(((rank, function.kind == FunctionKind::Fragment), function))
            })
            .collect();
        let best = found.iter().map(|(rank, _)| *rank).min();
        found.retain(|(rank, _)| Some(*rank) == best);
        found.dedup_by_key(|(_, function)| function.address);
        found.into_iter().map(|(_, function)| function).collect()
    }

    /// The indices of the functions whose names hold every word of `query`, in any order and case.
    pub fn search(&self, query: &str) -> Vec<u32> {
        let query = query.to_lowercase();
        let mut words: Vec<_> = query.split_whitespace().map(Finder::new).collect();
        words.sort_by_key(|word| word.needle().len());
        let Some(longest) = words.pop() else {
            return (0..self.len() as u32).collect();
        };
        let mut found = Vec::new();
        for run in self.searchable() {
            let (mut at, mut index) = (0, 0);
            while let Some(hit) = longest.find(&run.text[at..]) {
                while run.ends[index] <= at + hit {
                    index += 1;
                }
                if words
                    .iter()
                    .all(|word| word.find(run.name(index)).is_some())
                {
                    found.push((run.first + index) as u32);
                }
                at = run.ends[index];
            }
        }
        found
    }

    /// Up to `limit` names like `name`, the nearest first.
    pub fn suggest(&self, name: &str, limit: usize) -> Vec<String> {
        let candidates = (self.searchable().iter())
            .flat_map(|run| {
                (0..run.ends.len()).map(move |index| (run.first + index, run.name(index)))
            })
            .filter(|&(index, _)| self.entries[index].kind == FunctionKind::Plain)
            .filter_map(|(index, name)| Some((index, str::from_utf8(name).ok()?)));
        let mut seen = rustc_hash::FxHashSet::default();
        let names = names::nearest(candidates, &name.to_lowercase())
            .into_iter()
            .map(|index| self.get(index).name);
        names
            .filter(|name| seen.insert(name.clone()))
            .take(limit)
            .collect()
    }

    /// Demangles every name now, so that the first search is as quick as the others.
    pub fn prepare_search(&self) {
        self.searchable();
    }

    fn searchable(&self) -> &[SearchText] {
        const SHORTEST_RUN: usize = 50_000;
        self.searchable.get_or_init(|| {
            let threads = std::thread::available_parallelism().map_or(1, usize::from);
            let run = self.len().div_ceil(threads).max(SHORTEST_RUN);
            std::thread::scope(|scope| {
                let runs = self.entries.chunks(run).zip((0..).step_by(run));
                let threads: Vec<_> = runs
                    .map(|(entries, first)| {
                        scope.spawn(move || SearchText::new(first, entries, &self.names))
                    })
                    .collect();
                threads
                    .into_iter()
                    .filter_map(|thread| thread.join().ok())
                    .collect()
            })
        })
    }
}

impl SearchText {
    fn new(first: usize, entries: &[FunctionEntry], names: &str) -> Self {
        let mut text = Vec::new();
        let append = |entry: &FunctionEntry| {
            text.extend_from_slice(demangle(entry.name(names)).to_lowercase().as_bytes());
            // No word of a query holds white space, so none matches across two names.
            text.push(b'\n');
            text.len()
        };
        let ends = entries.iter().map(append).collect();
        Self { first, text, ends }
    }

    fn name(&self, index: usize) -> &[u8] {
        let start = index
            .checked_sub(1)
            .map_or(0, |previous| self.ends[previous]);
        &self.text[start..self.ends[index] - 1]
    }
}

/// One entry of a table of functions, with its name as the linker has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub address: u64,
    pub size: u64,
    pub kind: FunctionKind,
    pub name: String,
}

impl Extend<Symbol> for Functions {
    fn extend<T: IntoIterator<Item = Symbol>>(&mut self, symbols: T) {
        for symbol in symbols {
            self.push(RawSymbol {
                name: symbol.name.as_bytes(),
                address: symbol.address,
                size: symbol.size,
                kind: symbol.kind,
                binding: Binding::Global,
            });
        }
        self.finish(|address| address);
    }
}
