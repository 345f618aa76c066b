//! The layout of HotSpot's own data, from the tables that `libjvm.so` exports for debuggers.

use rustc_hash::FxHashMap;

use crate::bytes::c_string;
use crate::{Access, Arch, Image, elf};

/// Java 25 describes about 900 fields.
const MOST_ENTRIES: u64 = 10_000;
const LONGEST_NAME: usize = 128;
/// No table of one method is larger.
const LARGEST_READ: u64 = 4 << 20;

/// The memory of a JVM, and where the fields of its types lie. Nothing that is read is trusted.
pub(super) struct VmStructs {
    access: Access,
    /// By `Type::field`: its offset or, if it is static, its address. By `Type`: its size.
    layout: FxHashMap<String, u64>,
}

impl VmStructs {
    /// `None` if the memory cannot be read, or the library has not been initialised yet.
    pub(super) fn read(access: &Access, library: &Image, bias: u64) -> Option<Self> {
        let mut vm = Self {
            access: access.clone(),
            layout: FxHashMap::default(),
        };
        let exported = |name: String| {
            let address = elf::variable(library, format!("gHotSpotVM{name}").as_bytes());
            vm.word(
                address
                    .filter(|_| library.arch() != Arch::X86)?
                    .wrapping_add(bias),
            )
        };
        let column = |table: &str, name: &str| exported(format!("{table}Entry{name}Offset"));
        let rows = |table: &str| {
            let first = exported(format!("{table}s"))?;
            let stride = exported(format!("{table}EntryArrayStride"))?;
            Some((0..MOST_ENTRIES).map(move |row| first.wrapping_add(row.wrapping_mul(stride))))
        };
        let cell = |row: u64, column: u64| vm.word(row.wrapping_add(column));
        let text = |row, column| vm.text(cell(row, column)?);

        let [owner, field, offset, address] =
            ["TypeName", "FieldName", "Offset", "Address"].map(|it| column("Struct", it));
        let fields = rows("Struct")?.map_while(|row| {
            let name = format!("{}::{}", text(row, owner?)?, text(row, field?)?);
            let address = cell(row, address?).filter(|it| *it != 0);
            Some((name, address.or_else(|| cell(row, offset?))?))
        });
        let [name, size] = ["TypeName", "Size"].map(|it| column("Type", it));
        let sizes = rows("Type")?.map_while(|row| Some((text(row, name?)?, cell(row, size?)?)));
        let layout = fields.chain(sizes).collect();
        vm.layout = layout;
        vm.place("CodeBlob::_name").map(|_| vm)
    }

    /// A field's offset, a static field's address, or a type's size. `None` if this version of Java
    /// has no such thing.
    pub(super) fn place(&self, name: &str) -> Option<u64> {
        self.layout.get(name).copied()
    }

    pub(super) fn address_of(&self, object: u64, field: &str) -> Option<u64> {
        Some(object.wrapping_add(self.place(field)?))
    }

    pub(super) fn pointer(&self, object: u64, field: &str) -> Option<u64> {
        self.word(self.address_of(object, field)?)
    }

    /// An `int`, unless it is negative.
    pub(super) fn int(&self, object: u64, field: &str) -> Option<u64> {
        let value = i32::from_le_bytes(self.array(self.address_of(object, field)?)?);
        value.try_into().ok()
    }

    pub(super) fn short(&self, object: u64, field: &str) -> Option<u64> {
        Some(u16::from_le_bytes(self.array(self.address_of(object, field)?)?).into())
    }

    pub(super) fn word(&self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_le_bytes)
    }

    pub(super) fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.access.read_memory(address, &mut bytes) == N).then_some(bytes)
    }

    pub(super) fn bytes(&self, address: u64, len: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len.min(LARGEST_READ) as usize];
        let count = self.access.read_memory(address, &mut bytes);
        (count as u64 == len).then_some(bytes)
    }

    pub(super) fn text(&self, address: u64) -> Option<String> {
        let mut bytes = [0; LONGEST_NAME + 1];
        let count = self.access.read_memory(address, &mut bytes[..LONGEST_NAME]);
        let text = c_string(&bytes, 0).filter(|_| count > 0)?;
        Some(String::from_utf8_lossy(text).into_owned())
    }

    /// The release of Java, such as 17.
    pub(super) fn version(&self) -> u64 {
        (self.int(0, "Abstract_VM_Version::_vm_major_version"))
            // Java 8 gives the version of HotSpot there, which was 25, and has no modules.
            .filter(|_| self.place("CodeCache::_heaps").is_some())
            .unwrap_or(8)
    }
}

/// Reads the integers of variable length in which HotSpot stores lines and scopes.
pub(super) struct CompressedStream<'a> {
    pub(super) bytes: &'a [u8],
    /// Since Java 20 no byte is zero, and each is one more than its value.
    excluded: u32,
}

impl<'a> CompressedStream<'a> {
    pub(super) fn new(bytes: &'a [u8], version: u64) -> Self {
        Self {
            bytes,
            excluded: (version >= 20).into(),
        }
    }

    pub(super) fn unsigned(&mut self) -> Option<u32> {
        /// A byte below this ends its number.
        const FIRST_CONTINUING: u8 = 192;
        let mut sum = 0u32;
        for shift in [0, 6, 12, 18, 24] {
            let byte = *self.bytes.split_off_first()?;
            sum = sum.wrapping_add(u32::from(byte).checked_sub(self.excluded)? << shift);
            if byte < FIRST_CONTINUING {
                break;
            }
        }
        Some(sum)
    }

    pub(super) fn signed(&mut self) -> Option<i32> {
        self.unsigned()
            .map(|it| (it >> 1) as i32 ^ -((it & 1) as i32))
    }
}
