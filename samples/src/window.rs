//! An X11 window and its Vulkan surface.

use anyhow::{Context, Result};
use ash::{khr, vk};
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::{
    AtomEnum, ConfigureWindowAux, ConnectionExt, CreateWindowAux, EventMask, PropMode, WindowClass,
};
use x11rb::wrapper::ConnectionExt as _;
use x11rb::xcb_ffi::XCBConnection;

use crate::{SampleInstance, vulkan};

const ESCAPE_KEYCODE: u8 = 9;

pub struct X11Window {
    connection: XCBConnection,
    id: u32,
    close_request: u32,
    pub(crate) surfaces: khr::surface::Instance,
    pub(crate) surface: vk::SurfaceKHR,
}

impl X11Window {
    pub fn open(instance: &SampleInstance, title: &str, size: vk::Extent2D) -> Result<Self> {
        let (connection, screen) = XCBConnection::connect(None)
            .context("cannot open an X11 display; set DISPLAY, or use xvfb-run")?;
        let id = connection.generate_id()?;
        connection.create_window(
            x11rb::COPY_DEPTH_FROM_PARENT,
            id,
            connection.setup().roots[screen].root,
            0,
            0,
            size.width.try_into()?,
            size.height.try_into()?,
            0,
            WindowClass::INPUT_OUTPUT,
            x11rb::COPY_FROM_PARENT,
            &CreateWindowAux::new().event_mask(EventMask::KEY_PRESS),
        )?;
        let atom = |name| anyhow::Ok(connection.intern_atom(false, name)?.reply()?.atom);
        let (protocols, close_request) = (atom(b"WM_PROTOCOLS")?, atom(b"WM_DELETE_WINDOW")?);
        let (replace, title) = (PropMode::REPLACE, title.as_bytes());
        connection.change_property8(replace, id, AtomEnum::WM_NAME, AtomEnum::STRING, title)?;
        connection.change_property32(replace, id, protocols, AtomEnum::ATOM, &[close_request])?;
        connection.map_window(id)?;
        connection.sync()?;

        let info = vk::XcbSurfaceCreateInfoKHR::default()
            .connection(connection.get_raw_xcb_connection())
            .window(id);
        let xcb = khr::xcb_surface::Instance::new(&instance.entry, instance);
        Ok(Self {
            surface: vulkan!(xcb.create_xcb_surface(&info, None))?,
            surfaces: khr::surface::Instance::new(&instance.entry, instance),
            connection,
            id,
            close_request,
        })
    }

    pub fn resize(&self, size: vk::Extent2D) -> Result<()> {
        let change = ConfigureWindowAux::new()
            .width(size.width)
            .height(size.height);
        self.connection.configure_window(self.id, &change)?;
        Ok(self.connection.sync()?)
    }

    /// Whether the user has pressed Escape or closed the window.
    pub fn should_close(&self) -> Result<bool> {
        while let Some(event) = self.connection.poll_for_event()? {
            match event {
                Event::KeyPress(key) if key.detail == ESCAPE_KEYCODE => return Ok(true),
                Event::ClientMessage(sent) if sent.data.as_data32()[0] == self.close_request => {
                    return Ok(true);
                }
                _ => {}
            }
        }
        Ok(false)
    }

    pub fn destroy(self) {
        vulkan!(self.surfaces.destroy_surface(self.surface, None));
    }
}
