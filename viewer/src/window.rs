//! The native window, its renderer, and `--screenshot`.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use eframe::egui_wgpu::{WgpuSetup, WgpuSetupCreateNew};
use egui::{ColorImage, ViewportCommand};
use orbit_files::kinds::ScreenshotKind;
use orbit_user::output::{check_writable, write_file};

use crate::{App, Startup, ViewerError, theme};

/// Layout, fonts and easing settle within this many passes in which nothing else happens.
const SETTLING_PASSES: u32 = 4;
/// In points. The least is that of a Steam Deck's screen at twice the scale, less its panels.
const USUAL_SIZE: [f32; 2] = [1440.0, 900.0];
const LEAST_SIZE: [f32; 2] = [600.0, 340.0];
/// A window that takes more of the screen than this leaves no room for its frame and the desktop's panels.
const MOST_OF_SCREEN: f32 = 0.92;

/// Opens the window and returns when it is closed. Call it before the process starts any thread: it
/// switches Orbit's own layer off for this process, through the environment.
pub fn run(startup: Startup) -> Result<(), ViewerError> {
    if let Some(path) = &startup.screenshot {
        check_writable(path, &ScreenshotKind).map_err(ViewerError::Screenshot)?;
    }
    let has = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if !has("DISPLAY") && !has("WAYLAND_DISPLAY") && !has("WAYLAND_SOCKET") {
        return Err(ViewerError::NoDisplay);
    }
    // SAFETY: the caller has started no other thread, which could be reading the environment.
    unsafe { std::env::set_var("DISABLE_ORBIT_VULKAN_LAYER", "1") };

    match show(&startup, RendererChoice::Best) {
        Err(eframe::Error::Wgpu(first)) => {
            show(&startup, RendererChoice::Software).map_err(|_| first.to_string())
        }
        shown => shown.map_err(|error| error.to_string()),
    }
    .map_err(ViewerError::Window)?
}

#[derive(Clone, Copy, PartialEq)]
enum RendererChoice {
    Best,
    /// For when a GPU's driver is listed but does not work.
    Software,
}

/// The outer error is the window's, and the inner one the screenshot's.
fn show(startup: &Startup, renderer: RendererChoice) -> eframe::Result<Result<(), ViewerError>> {
    let (outcome, outcomes) = channel();
    let screenshot = startup.screenshot.clone().map(|path| Screenshot {
        path,
        quiet_passes: 0,
        outcome,
    });
    let create = Box::new(|creation: &eframe::CreationContext<'_>| {
        let mut app = App::new(&creation.egui_ctx, orbit_user::Dirs::from_env());
        if let Some(state) = &creation.wgpu_render_state {
            let adapter = state.adapter.get_info();
            app.set_renderer(
                describe(&adapter),
                adapter.device_type == wgpu::DeviceType::Cpu,
            );
            if screenshot.is_some() {
                // egui reads a screenshot back on a thread that holds the device and is never
                // joined. With the last handle, that thread would unload the driver while `exit`
                // is running the driver's handlers, and the process would crash.
                std::mem::forget(state.device.clone());
            }
        }
        if let Some(file) = &startup.file {
            app.open_at(file.clone(), startup.frame);
        }
        if let Some(place) = &startup.place {
            app.connect(place.clone());
        }
        Ok(Box::new(NativeWindow {
            app,
            screenshot,
            is_fitted: false,
        }) as Box<dyn eframe::App>)
    });
    eframe::run_native("Orbit", options(renderer), create)?;
    Ok(match outcomes.try_recv() {
        Ok(outcome) => outcome,
        Err(_) if startup.screenshot.is_some() => Err(ViewerError::ClosedEarly),
        Err(_) => Ok(()),
    })
}

fn options(renderer: RendererChoice) -> eframe::NativeOptions {
    let mut setup = WgpuSetupCreateNew::without_display_handle();
    setup.instance_descriptor.flags = wgpu::InstanceFlags::empty().with_env();
    setup.native_adapter_selector = Some(Arc::new(move |adapters, surface| {
        choose_adapter(adapters, surface, renderer)
    }));
    let mut options = eframe::NativeOptions {
        viewport: egui::ViewportBuilder::default()
            .with_app_id("orbit")
            .with_inner_size(USUAL_SIZE)
            .with_min_inner_size(LEAST_SIZE)
            .with_clamp_size_to_monitor_size(true),
        dithering: false,
        ..eframe::NativeOptions::default()
    };
    options.wgpu_options.wgpu_setup = WgpuSetup::CreateNew(setup);
    options
}

/// Prefers an integrated GPU, which the game is least likely to be using, and falls back to a
/// software renderer.
fn choose_adapter(
    adapters: &[wgpu::Adapter],
    surface: Option<&wgpu::Surface<'_>>,
    renderer: RendererChoice,
) -> Result<wgpu::Adapter, String> {
    let rank = |adapter: &&wgpu::Adapter| match adapter.get_info().device_type {
        wgpu::DeviceType::IntegratedGpu => 0,
        wgpu::DeviceType::DiscreteGpu => 1,
        wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => 2,
        wgpu::DeviceType::Cpu => 3,
    };
    adapters
        .iter()
        .filter(|adapter| surface.is_none_or(|surface| adapter.is_surface_supported(surface)))
        .filter(|adapter| {
            renderer == RendererChoice::Best
                || adapter.get_info().device_type == wgpu::DeviceType::Cpu
        })
        .min_by_key(rank)
        .cloned()
        .ok_or_else(|| "no Vulkan driver can draw to this display".into())
}

fn describe(adapter: &wgpu::AdapterInfo) -> String {
    let kind = match adapter.device_type {
        wgpu::DeviceType::Cpu => "software rendering",
        _ => "GPU",
    };
    format!("{}, {kind}\n{}", adapter.name, adapter.driver_info)
}

struct NativeWindow {
    app: App,
    screenshot: Option<Screenshot>,
    is_fitted: bool,
}

impl NativeWindow {
    /// Gives the window its last size, as far as the screen allows, and from then on notes its size.
    fn keep_size(&mut self, ctx: &egui::Context) {
        let (screen, is_maximized) =
            ctx.input(|it| (it.viewport().monitor_size, it.viewport().maximized));
        let (size, remembered) = (ctx.content_rect().size(), self.app.window_size());
        if std::mem::replace(&mut self.is_fitted, true) {
            *remembered = if is_maximized == Some(true) {
                *remembered
            } else {
                Some(size.round().into())
            };
            return;
        }
        let wanted = remembered
            .map_or(size, egui::Vec2::from)
            .max(LEAST_SIZE.into());
        let fitting = screen.map_or(wanted, |screen| wanted.min(screen));
        if (fitting - size).length() > 1.0 {
            ctx.send_viewport_cmd(ViewportCommand::InnerSize(fitting));
        }
        if screen.is_some_and(|screen| (wanted / screen).max_elem() > MOST_OF_SCREEN) {
            ctx.send_viewport_cmd(ViewportCommand::Maximized(true));
        }
    }
}

impl eframe::App for NativeWindow {
    fn ui(&mut self, ui: &mut egui::Ui, _frame: &mut eframe::Frame) {
        self.app.ui(ui);
        match &mut self.screenshot {
            Some(screenshot) => screenshot.advance(ui.ctx(), &self.app),
            None => self.keep_size(ui.ctx()),
        }
    }

    /// Wherever the pointer happens to rest, it must not put a tooltip into a screenshot.
    fn raw_input_hook(&mut self, _: &egui::Context, input: &mut egui::RawInput) {
        if self.screenshot.is_some() {
            input
                .events
                .retain(|event| !matches!(event, egui::Event::PointerMoved(_)));
        }
    }

    fn clear_color(&self, _visuals: &egui::Visuals) -> [f32; 4] {
        theme::CANVAS.to_normalized_gamma_f32()
    }
}

struct Screenshot {
    path: PathBuf,
    quiet_passes: u32,
    outcome: Sender<Result<(), ViewerError>>,
}

impl Screenshot {
    /// Waits until the window shows all that it will show, then saves it and closes it.
    fn advance(&mut self, ctx: &egui::Context, app: &App) {
        ctx.request_repaint_after_secs(if app.is_busy() { 0.2 } else { 0.03 });
        if self.quiet_passes >= SETTLING_PASSES {
            return;
        }
        if let Some(problem) = app.failure() {
            let _ = self.outcome.send(Err(ViewerError::Open(problem.into())));
            ctx.send_viewport_cmd(ViewportCommand::Close);
            return;
        }
        self.quiet_passes = if app.is_busy() {
            0
        } else {
            self.quiet_passes + 1
        };
        if self.quiet_passes == SETTLING_PASSES {
            let (path, outcome, closer) = (self.path.clone(), self.outcome.clone(), ctx.clone());
            ctx.request_screenshot(move |image| {
                let saved = write_file(&path, &ScreenshotKind, |out| write_png(&image, out));
                let _ = outcome.send(saved.map(drop).map_err(ViewerError::Screenshot));
                closer.send_viewport_cmd(ViewportCommand::Close);
            });
        }
    }
}

fn write_png(image: &ColorImage, out: &mut dyn Write) -> std::io::Result<()> {
    let mut encoder = png::Encoder::new(out, image.width() as u32, image.height() as u32);
    encoder.set_color(png::ColorType::Rgb);
    let [keyword, text] = ScreenshotKind::MARK.map(String::from);
    encoder.add_text_chunk(keyword, text)?;
    let pixels = image.pixels().iter();
    let bytes: Vec<u8> = pixels.flat_map(|c| [c.r(), c.g(), c.b()]).collect();
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&bytes)?;
    Ok(writer.finish()?)
}
