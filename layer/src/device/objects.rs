//! Debug names, and what else it takes to name a render pass.

use std::io::Write;

use ash::vk::{self, Format, Handle, ObjectType};
use rustc_hash::FxHashMap;

/// A render pass as it was recorded. It is named when it is submitted, so that recording needs
/// no lock and names given later count.
#[derive(Clone, Copy, Default)]
pub(crate) struct RecordedPass {
    pub(crate) render_pass: vk::RenderPass,
    pub(crate) framebuffer: vk::Framebuffer,
    pub(crate) extent: vk::Extent2D,
    /// Empty if the framebuffer holds them.
    pub(crate) attachments: Attachments,
}

/// As many attachments as fit in a name.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attachments {
    first: [vk::ImageView; 4],
    count: usize,
}

impl FromIterator<vk::ImageView> for Attachments {
    fn from_iter<I: IntoIterator<Item = vk::ImageView>>(views: I) -> Self {
        let mut attachments = Self::default();
        for view in views.into_iter().filter(|view| !view.is_null()) {
            if let Some(slot) = attachments.first.get_mut(attachments.count) {
                *slot = view;
            }
            attachments.count += 1;
        }
        attachments
    }
}

#[derive(Default)]
pub(crate) struct ObjectNames {
    names: FxHashMap<(ObjectType, u64), Box<[u8]>>,
    pub(crate) views: FxHashMap<vk::ImageView, (vk::Image, Format)>,
    pub(crate) framebuffers: FxHashMap<vk::Framebuffer, Attachments>,
}

impl ObjectNames {
    pub(crate) fn name<H: Handle>(&self, object: H) -> Option<&[u8]> {
        self.names
            .get(&(H::TYPE, object.as_raw()))
            .map(|name| &**name)
    }

    /// An empty name removes the old one.
    pub(crate) fn set_name(&mut self, kind: ObjectType, object: u64, name: &[u8]) {
        match name {
            [] => self.names.remove(&(kind, object)),
            _ => self.names.insert((kind, object), name.into()),
        };
    }

    pub(crate) fn forget<H: Handle>(&mut self, object: H) {
        let object = object.as_raw();
        self.set_name(H::TYPE, object, &[]);
        match H::TYPE {
            ObjectType::IMAGE_VIEW => drop(self.views.remove(&Handle::from_raw(object))),
            ObjectType::FRAMEBUFFER => drop(self.framebuffers.remove(&Handle::from_raw(object))),
            _ => {}
        }
    }

    /// Appends the name of the render pass, of its framebuffer, or of its attachments.
    pub(crate) fn name_pass(&self, pass: &RecordedPass, out: &mut Vec<u8>) {
        if let Some(name) = self
            .name(pass.render_pass)
            .or_else(|| self.name(pass.framebuffer))
        {
            return out.extend_from_slice(name);
        }
        let attachments = self
            .framebuffers
            .get(&pass.framebuffer)
            .unwrap_or(&pass.attachments);
        let shown = &attachments.first[..attachments.count.min(attachments.first.len())];
        let mut named = false;
        out.extend_from_slice(b"Render pass");
        for (index, view) in shown.iter().enumerate() {
            out.extend_from_slice(if index == 0 { b": " } else { b", " });
            let (image, format) = self.views.get(view).copied().unwrap_or_default();
            let name = self.name(*view).or_else(|| self.name(image));
            named |= name.is_some();
            out.extend_from_slice(name.unwrap_or(format_name(format).as_bytes()));
        }
        // Writing to a vector cannot fail.
        if attachments.count > shown.len() {
            let _ = write!(out, " and {} more", attachments.count - shown.len());
        }
        // A size tells anonymous passes apart, but would split a named one whose size varies.
        if !named {
            let _ = write!(out, " {}x{}", pass.extent.width, pass.extent.height);
        }
    }
}

/// Short names for the formats that games render to.
fn format_name(format: Format) -> &'static str {
    match format {
        Format::R8_UNORM => "R8",
        Format::R8G8_UNORM => "RG8",
        Format::R8G8B8A8_UNORM => "RGBA8",
        Format::R8G8B8A8_SRGB => "RGBA8 sRGB",
        Format::B8G8R8A8_UNORM => "BGRA8",
        Format::B8G8R8A8_SRGB => "BGRA8 sRGB",
        Format::A2B10G10R10_UNORM_PACK32 | Format::A2R10G10B10_UNORM_PACK32 => "RGB10A2",
        Format::B10G11R11_UFLOAT_PACK32 => "R11G11B10F",
        Format::R16_UNORM => "R16",
        Format::R16G16_UNORM => "RG16",
        Format::R16G16B16A16_UNORM => "RGBA16",
        Format::R16_SFLOAT => "R16F",
        Format::R16G16_SFLOAT => "RG16F",
        Format::R16G16B16A16_SFLOAT => "RGBA16F",
        Format::R32_UINT => "R32UI",
        Format::R32_SFLOAT => "R32F",
        Format::R32G32_SFLOAT => "RG32F",
        Format::R32G32B32A32_SFLOAT => "RGBA32F",
        Format::D16_UNORM => "D16",
        Format::X8_D24_UNORM_PACK32 => "D24",
        Format::D32_SFLOAT => "D32F",
        Format::S8_UINT => "S8",
        Format::D16_UNORM_S8_UINT => "D16S8",
        Format::D24_UNORM_S8_UINT => "D24S8",
        Format::D32_SFLOAT_S8_UINT => "D32FS8",
        _ => "image",
    }
}
