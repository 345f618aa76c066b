//! Names and frames of Java code, read from the memory of a running HotSpot JVM as its own debugger
//! does. The JVM needs no flag for that, and takes no part in it.

mod code_cache;
mod methods;
mod pauses;
mod structs;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::code_cache::{CodeBlob, CodeHeap};
use self::methods::JavaMethod;
pub use self::pauses::{JvmPause, JvmPauses};
use self::structs::VmStructs;
use crate::{Access, Image, ResolvedFrame};

/// The file name of the JVM's library.
pub const LIBRARY: &str = "libjvm.so";

/// Each cache starts afresh at this size.
const MOST_CACHED: usize = 100_000;

/// How the frames of some code in the JVM's code cache are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JavaFrame {
    /// It has a frame pointer, below which the interpreter keeps the method and its bytecode.
    Interpreted,
    /// It has this many bytes, the return address included, once it is complete.
    Sized { bytes: u64, is_complete: bool },
    /// A stub that keeps to the conventions of C.
    Stub,
}

struct CachedBlob {
    blob: Arc<CodeBlob>,
    /// The round in which it was last seen to be there.
    round: u64,
}

pub struct HotSpot {
    vm: VmStructs,
    version: u64,
    heaps: Vec<CodeHeap>,
    round: Cell<u64>,
    /// By their start.
    blobs: RefCell<BTreeMap<u64, CachedBlob>>,
    methods: RefCell<FxHashMap<u64, Arc<JavaMethod>>>,
    /// The method of each address that [`Self::bytecode`] has given out.
    bytecodes: RefCell<FxHashMap<u64, Arc<JavaMethod>>>,
}

impl HotSpot {
    /// `None` if the JVM has not made its code cache yet, or if its memory cannot be read.
    pub fn open(access: &Access, library: &Image, bias: u64) -> Option<Self> {
        let vm = VmStructs::read(access, library, bias)?;
        let heaps = CodeHeap::all(&vm);
        (!heaps.is_empty()).then(|| Self {
            version: vm.version(),
            vm,
            heaps,
            round: Cell::new(0),
            blobs: RefCell::default(),
            methods: RefCell::default(),
            bytecodes: RefCell::default(),
        })
    }

    /// The JVM may have freed code since it was read, so each blob is checked at its next use.
    pub fn begin_round(&self) {
        self.round.set(self.round.get() + 1);
    }

    /// The release of Java, such as 17.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// `None` if `address` is not in the JVM's code.
    pub fn frame(&self, address: u64) -> Option<JavaFrame> {
        let blob = self.blob(address)?;
        Some(match blob.frame_bytes {
            _ if blob.name == "Interpreter" => JavaFrame::Interpreted,
            0 => JavaFrame::Stub,
            bytes => JavaFrame::Sized {
                bytes,
                is_complete: address >= blob.frame_complete,
            },
        })
    }

    /// An address that stands for an interpreted frame: the first of `candidates` that is among the
    /// method's bytecodes, or else one just before them. `None` if `method` is none.
    pub fn bytecode(&self, method: u64, candidates: [Option<u64>; 2]) -> Option<u64> {
        let method = self.method(method)?;
        let mut own = candidates.into_iter().flatten();
        let own = own.find(|it| method.bytecodes.contains(it));
        let address = own.unwrap_or(method.bytecodes.start.wrapping_sub(1));
        let mut bytecodes = self.bytecodes.borrow_mut();
        if bytecodes.len() >= MOST_CACHED {
            bytecodes.clear();
        }
        bytecodes.insert(address, method);
        Some(address)
    }

    /// A number that differs for each method that is ever compiled to `address`. `None` if the JVM
    /// has nothing there.
    pub fn identity(&self, address: u64) -> Option<u32> {
        if self.bytecodes.borrow().contains_key(&address) {
            return Some(0);
        }
        let blob = self.blob(address)?;
        Some(blob.compiled.as_ref().map_or(0, |it| it.compile_id as u32))
    }

    /// The methods at an address of code, or at one from [`Self::bytecode`], innermost first.
    pub fn resolve(&self, address: u64) -> Option<Vec<ResolvedFrame>> {
        if let Some(method) = self.bytecodes.borrow().get(&address) {
            let index = address.checked_sub(method.bytecodes.start);
            return Some(vec![method.frame(index.map(|it| it as u32))]);
        }
        let blob = self.blob(address)?;
        let Some(compiled) = &blob.compiled else {
            return Some(vec![ResolvedFrame {
                function: format!("[jvm: {}]", blob.name),
                ..ResolvedFrame::default()
            }]);
        };
        let scopes = compiled.scopes_at(&self.vm, address);
        let scopes = scopes.unwrap_or(vec![(compiled.method, None)]).into_iter();
        let frames = scopes.map(|(method, index)| Some(self.method(method)?.frame(index)));
        frames.collect()
    }

    fn method(&self, address: u64) -> Option<Arc<JavaMethod>> {
        let mut methods = self.methods.borrow_mut();
        if let Some(known) = methods.get(&address) {
            return Some(known.clone());
        }
        if methods.len() >= MOST_CACHED {
            methods.clear();
        }
        let method = Arc::new(JavaMethod::read(&self.vm, address)?);
        methods.insert(address, method.clone());
        Some(method)
    }

    fn blob(&self, address: u64) -> Option<Arc<CodeBlob>> {
        let heap = self.heaps.iter().find(|heap| heap.contains(address))?;
        let (mut blobs, round) = (self.blobs.borrow_mut(), self.round.get());
        let nearest = blobs.range_mut(..=address).next_back();
        if let Some((&start, cached)) = nearest.filter(|(_, it)| address < it.blob.memory.end) {
            if cached.round == round || self.is_still_there(heap, &cached.blob, address) {
                cached.round = round;
                return Some(cached.blob.clone());
            }
            blobs.remove(&start);
        }
        let blob = CodeBlob::read(&self.vm, heap.find_blob(&self.vm, address)?);
        let blob = Arc::new(blob.filter(|it| it.memory.contains(&address))?);
        if blobs.len() >= MOST_CACHED {
            blobs.clear();
        }
        (blobs.extract_if(blob.memory.clone(), |_, _| true)).for_each(drop);
        let cached = CachedBlob {
            blob: blob.clone(),
            round,
        };
        blobs.insert(blob.memory.start, cached);
        Some(blob)
    }

    /// Memory that was freed, or a JVM that has exited, cannot have run anything newer.
    fn is_still_there(&self, heap: &CodeHeap, blob: &CodeBlob, address: u64) -> bool {
        blob.compiled.as_ref().is_none_or(|compiled| {
            heap.find_blob(&self.vm, address).is_none_or(|start| {
                let id = self.vm.int(start, "nmethod::_compile_id");
                start == blob.memory.start && id == Some(compiled.compile_id)
            })
        })
    }
}
