//! Colours, fonts and spacing.
//!
//! The hues come from the Okabe–Ito and Tol palettes, which stay apart under the common kinds of
//! colour blindness. Red is kept for trouble and always comes with a second cue. Each kind of cause
//! has a colour and a shape of its own, which the reports share.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use egui::epaint::text::VariationCoords;
use egui::{
    Color32, CornerRadius, FontData, FontDefinitions, FontFamily, FontId, FontTweak, Margin,
    Shadow, Stroke, TextStyle, vec2,
};
use orbit_analysis::explain::CauseKind;
use orbit_analysis::vulkan::Purpose;
use orbit_capture::{Call, Capture, Name, State};

const fn rgb(hex: u32) -> Color32 {
    Color32::from_rgb((hex >> 16) as u8, (hex >> 8) as u8, hex as u8)
}

/// The height of a row in the lists of the connection window, in points.
pub(crate) const LIST_ROW: f32 = 28.0;

/// Behind graphs and tracks.
pub(crate) const CANVAS: Color32 = rgb(0x121419);
pub(crate) const PANEL: Color32 = rgb(0x1a1d24);
/// Cards, menus and tooltips.
pub(crate) const RAISED: Color32 = rgb(0x232730);
pub(crate) const BORDER: Color32 = rgb(0x2f3440);
pub(crate) const GRID: Color32 = rgb(0x1d2028);
pub(crate) const TEXT: Color32 = rgb(0xd5d9e0);
pub(crate) const STRONG: Color32 = rgb(0xf5f7fa);
pub(crate) const WEAK: Color32 = rgb(0x8f97a6);
pub(crate) const ACCENT: Color32 = rgb(0x56b4e9);
/// Behind selected rows and the main button.
pub(crate) const ACCENT_FILL: Color32 = rgb(0x1f5a85);
pub(crate) const WARNING: Color32 = rgb(0xe69f00);
pub(crate) const TROUBLE: Color32 = rgb(0xf25f4c);
pub(crate) const HIGHLIGHT: Color32 = rgb(0xf0e442);
pub(crate) const GREY: Color32 = rgb(0x5c6370);
pub(crate) const BLUE: Color32 = rgb(0x4a8fd1);
/// Frames are dull, so that the colours of causes stand out among them.
pub(crate) const FRAME: Color32 = rgb(0x527aa6);
pub(crate) const SLOW_FRAME: Color32 = rgb(0x8f9db3);
pub(crate) const GREEN: Color32 = rgb(0x2fae86);
pub(crate) const PURPLE: Color32 = rgb(0xb483d6);
pub(crate) const GPU: Color32 = rgb(0x7ff0c3);
pub(crate) const SAMPLE: Color32 = rgb(0xb9c4d6);
/// Other processes than the game.
pub(crate) const FOREIGN: Color32 = rgb(0x3d424d);

/// Fills for named things. None is red or grey, and white text reads on all of them.
const FILLS: [Color32; 12] = [
    rgb(0x3572b0),
    rgb(0x23866f),
    rgb(0x9a6a1c),
    rgb(0x7d58b0),
    rgb(0x247f98),
    rgb(0x67802c),
    rgb(0xa0528c),
    rgb(0x5560b8),
    rgb(0x37834a),
    rgb(0x877527),
    rgb(0x4d7394),
    rgb(0x8f6250),
];

/// The colour of a name, the same in every capture.
pub(crate) fn fill_of(name: &str) -> Color32 {
    let mut hasher = rustc_hash::FxHasher::default();
    name.hash(&mut hasher);
    FILLS[(hasher.finish() % FILLS.len() as u64) as usize]
}

/// The colour that the game gave a name, or else [`fill_of`] its text.
pub(crate) fn name_fill(name: &Name) -> Color32 {
    match name.color {
        Some([red, green, blue, alpha]) if alpha > 0 => {
            // Games pick pure colours, which glare in a track full of them, and black would vanish.
            Color32::from_rgb(red, green, blue).lerp_to_gamma(FOREIGN, 0.3)
        }
        _ => fill_of(&name.text),
    }
}

/// Vulkan calls are coloured by what they are for: waits recede, and causes of hitches stand out.
pub(crate) fn call_fill(capture: &Capture, call: &Call) -> Color32 {
    match Purpose::of(capture, call) {
        Some(Purpose::Submit) => rgb(0x23866f),
        Some(Purpose::WaitForGpu) => rgb(0x5b5480),
        Some(Purpose::Swapchain) => rgb(0x46607d),
        Some(Purpose::Compile) => rgb(0xb8508f),
        Some(Purpose::Memory) => rgb(0xa87014),
        _ => name_fill(capture.name(call.name)),
    }
}

/// Threads that start one after another get different colours.
pub(crate) fn thread_fill(tid: u32) -> Color32 {
    FILLS[tid as usize % FILLS.len()]
}

pub(crate) fn cause_fill(kind: CauseKind) -> Color32 {
    rgb(kind.color())
}

pub(crate) fn state_fill(state: State) -> Color32 {
    match state {
        State::Running => GREEN,
        State::Runnable => rgb(0x4f7df0),
        State::Sleeping | State::Blocked => rgb(0x343945),
        State::Uninterruptible => WARNING,
        State::Stopped => rgb(0xe8e2d0),
        State::Traced => PURPLE,
        State::Idle | State::Parked => rgb(0x6b5545),
        State::Dead | State::Zombie => Color32::BLACK,
    }
}

/// The text colour that reads best on `fill`.
pub(crate) fn text_on(fill: Color32) -> Color32 {
    match fill.intensity() {
        0.56.. => CANVAS,
        0.27.. => STRONG,
        _ => TEXT.gamma_multiply(0.8),
    }
}

pub(crate) fn lighter(color: Color32) -> Color32 {
    color.lerp_to_gamma(Color32::WHITE, 0.3)
}

/// `color` faded towards the canvas, for what is not in focus.
pub(crate) fn faded(color: Color32) -> Color32 {
    color.lerp_to_gamma(CANVAS, 0.72)
}

/// The font of text in graphs and tracks.
pub(crate) fn small() -> FontId {
    FontId::proportional(11.0)
}

pub(crate) fn bold(size: f32) -> FontId {
    FontId::new(size, FontFamily::Name("bold".into()))
}

/// Sets the fonts and the style. They take effect at the context's next pass.
pub(crate) fn install(ctx: &egui::Context) {
    ctx.set_fonts(fonts());
    ctx.set_font_providers(vec![Arc::new(crate::fonts::SystemFonts::default())]);
    ctx.set_theme(egui::Theme::Dark);
    // With software rendering beside a busy game, a pass can fall between a press and its release.
    ctx.options_mut(|options| options.input_options.max_click_duration = 10.0);
    ctx.global_style_mut(|style| {
        style.text_styles = [
            (TextStyle::Small, small()),
            (TextStyle::Body, FontId::proportional(12.5)),
            (TextStyle::Button, FontId::proportional(12.5)),
            (TextStyle::Heading, bold(15.0)),
            (TextStyle::Monospace, FontId::monospace(12.0)),
        ]
        .into();
        style.spacing.item_spacing = vec2(7.0, 4.0);
        style.spacing.button_padding = vec2(8.0, 3.0);
        style.spacing.interact_size.y = 22.0;
        style.spacing.menu_margin = Margin::same(8);
        style.spacing.window_margin = Margin::same(16);
        style.spacing.tooltip_width = 560.0;
        style.interaction.selectable_labels = false;
        style.interaction.tooltip_delay = 0.35;
        paint_dark(&mut style.visuals);
    });
}

pub(crate) fn is_installed(ctx: &egui::Context) -> bool {
    ctx.fonts(|fonts| fonts.definitions().families.contains_key(&bold(0.0).family))
}

fn fonts() -> FontDefinitions {
    let mut fonts = FontDefinitions::default();
    for (name, weight, family) in [
        ("Inter", 400.0, FontFamily::Proportional),
        ("Inter Bold", 620.0, bold(0.0).family),
    ] {
        let tweak = FontTweak {
            coords: VariationCoords::new([(b"wght", weight)]),
            ..FontTweak::default()
        };
        let data = FontData::from_static(damascene_fonts_inter::INTER_VARIABLE).tweak(tweak);
        fonts.font_data.insert(name.into(), Arc::new(data));
        let faces = vec![name.into(), "Hack".into()];
        fonts.families.insert(family, faces);
    }
    fonts
}

fn paint_dark(visuals: &mut egui::Visuals) {
    visuals.panel_fill = PANEL;
    visuals.window_fill = RAISED;
    visuals.window_stroke = Stroke::new(1.0, rgb(0x3b4150));
    visuals.window_corner_radius = CornerRadius::same(8);
    visuals.menu_corner_radius = CornerRadius::same(6);
    visuals.popup_shadow = Shadow {
        offset: [0, 4],
        blur: 14,
        spread: 0,
        color: Color32::from_black_alpha(110),
    };
    visuals.extreme_bg_color = CANVAS;
    visuals.faint_bg_color = rgb(0x1f222a);
    visuals.weak_text_color = Some(WEAK);
    visuals.hyperlink_color = ACCENT;
    visuals.warn_fg_color = WARNING;
    visuals.error_fg_color = TROUBLE;
    visuals.selection.bg_fill = ACCENT_FILL;
    visuals.selection.stroke = Stroke::new(1.0, STRONG);
    // A blinking cursor would keep an idle window drawing.
    visuals.text_cursor.blink = false;
    let widgets = &mut visuals.widgets;
    for (widget, fill, border, text) in [
        (&mut widgets.noninteractive, PANEL, BORDER, TEXT),
        (&mut widgets.inactive, rgb(0x2d323d), rgb(0x363c49), TEXT),
        (&mut widgets.hovered, rgb(0x3a404e), rgb(0x525a6b), STRONG),
        (&mut widgets.active, rgb(0x454c5c), ACCENT, STRONG),
        (&mut widgets.open, rgb(0x3a404e), rgb(0x525a6b), STRONG),
    ] {
        widget.bg_fill = fill;
        widget.weak_bg_fill = fill;
        widget.bg_stroke = Stroke::new(1.0, border);
        widget.fg_stroke = Stroke::new(1.0, text);
        widget.corner_radius = CornerRadius::same(4);
        widget.expansion = 0.0;
    }
    // Check boxes and radio buttons, which would vanish on a dialog.
    widgets.inactive.bg_fill = rgb(0x434a59);
    widgets.hovered.bg_fill = rgb(0x525a6b);
}
