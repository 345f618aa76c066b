//! What identifies the game's shaders. A module may be destroyed as soon as its pipeline exists, so
//! this is worked out when the module is created.

use ash::vk;
use orbit_shared_mem::vulkan::MAX_TEXT;
use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub(crate) struct ShaderCode {
    pub(crate) hash: u64,
    pub(crate) name: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct KnownShaders {
    pub(crate) modules: FxHashMap<vk::ShaderModule, ShaderCode>,
    /// The shaders of each pipeline library, as they are written into a record.
    pub(crate) libraries: FxHashMap<vk::Pipeline, Vec<u8>>,
}

impl ShaderCode {
    /// `flags` are those of the module's create info.
    pub(crate) fn of_spirv(words: &[u32], flags: u32) -> Self {
        Self {
            hash: fossilize_hash(words, flags),
            name: source_file(words).unwrap_or_default(),
        }
    }
}

/// The hash by which Fossilize, and so Steam's shader cache, knows a module: FNV-1 over words.
fn fossilize_hash(words: &[u32], flags: u32) -> u64 {
    let add = |hash: u64, word: &u32| hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(*word);
    words
        .iter()
        .chain([&flags])
        .fold(0xcbf2_9ce4_8422_2325, add)
}

/// The source file that a module names. DXVK and vkd3d-proton put their names for a shader there.
fn source_file(words: &[u32]) -> Option<Vec<u8>> {
    const HEADER: usize = 5;
    const OP_SOURCE: u32 = 3;
    const OP_STRING: u32 = 7;
    const OP_FUNCTION: u32 = 54;
    let mut rest = words.get(HEADER..)?;
    let instructions = std::iter::from_fn(|| {
        let head = *rest.first()?;
        let operands = rest.split_off(..(head >> 16) as usize)?.get(1..)?;
        Some((head & 0xffff, operands))
    });
    let (mut strings, mut file) = (Vec::new(), None);
    for instruction in instructions {
        match instruction {
            (OP_STRING, [id, text @ ..]) => strings.push((*id, text)),
            (OP_SOURCE, [_language, _version, id, ..]) => file = file.or(Some(*id)),
            (OP_FUNCTION, _) => break,
            _ => {}
        }
    }
    let text = |words: &[u32]| {
        let bytes = words.iter().flat_map(|word| word.to_le_bytes());
        Vec::from_iter(bytes.take_while(|byte| *byte != 0).take(MAX_TEXT))
    };
    // Without `OpSource`, a string may as well be the format of a `printf`.
    let is_file_name = |name: &Vec<u8>| !name.iter().any(|it| b" %\n".contains(it));
    match file {
        Some(file) => strings
            .iter()
            .find(|(id, _)| *id == file)
            .map(|it| text(it.1)),
        None => strings.first().map(|it| text(it.1)).filter(is_file_name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_source_file_is_found_in_whole_and_in_damaged_modules() {
        let word = |text: &[u8; 4]| u32::from_le_bytes(*text);
        let module = [
            &[0x0723_0203, 0x1_0000, 0, 9, 0][..],
            &[3 << 16 | 7, 1, word(b"%d\0\0")],
            &[4 << 16 | 7, 2, word(b"FS_1"), word(b"f\0\0\0")],
            &[4 << 16 | 3, 0, 0, 2],
        ]
        .concat();
        assert_eq!(source_file(&module).unwrap(), b"FS_1f");
        for len in 0..module.len() {
            assert_eq!(source_file(&module[..len]), None);
        }
        // An instruction of no words must not be read for ever.
        assert_eq!(source_file(&[0; 9]), None);
    }
}
