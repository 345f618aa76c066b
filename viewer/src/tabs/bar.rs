//! The bar of titles, and the panel in which the tab in front is drawn.

use egui::{Align, Layout, RichText, Role, Sense, Ui, WidgetInfo, vec2};

use super::tab::Tab;
use crate::context::ViewContext;
use crate::panels::{PanelHeight, PanelSizes};
use crate::selection::ViewAction;
use crate::widgets::{self, Icon};
use crate::{theme, units};

/// The tabs of one task. The bar lists them only while one of them is in front.
pub(crate) struct TabGroup {
    title: &'static str,
    tabs: Vec<Box<dyn Tab>>,
    /// The title of the one that was last in front.
    last: &'static str,
}

impl TabGroup {
    pub(super) fn new(title: &'static str, tabs: Vec<Box<dyn Tab>>) -> Self {
        Self {
            title,
            last: tabs[0].title(),
            tabs,
        }
    }

    pub(super) fn lone(tab: Box<dyn Tab>) -> Self {
        Self::new(tab.title(), vec![tab])
    }

    fn has(&self, title: &str) -> bool {
        self.tabs.iter().any(|tab| tab.title() == title)
    }
}

pub(crate) struct TabBar {
    groups: Vec<TabGroup>,
    /// The title of the tab in front.
    front: &'static str,
    pub(crate) is_open: bool,
    pub(crate) height: PanelHeight,
}

impl TabBar {
    pub(crate) fn new(groups: Vec<TabGroup>, front: &'static str, sizes: PanelSizes) -> Self {
        Self {
            groups,
            front,
            is_open: !sizes.tabs_hidden,
            height: PanelHeight::new(sizes.tabs),
        }
    }

    pub(crate) fn front(&self) -> &'static str {
        self.front
    }

    pub(crate) fn show(&mut self, title: &'static str) {
        (self.front, self.is_open) = (title, true);
    }

    /// Brings `new` to the front if `old` is there.
    pub(crate) fn replace(&mut self, old: &str, new: &'static str) {
        if self.front == old {
            self.front = new;
        }
    }

    pub(crate) fn toggle(&mut self) {
        self.is_open ^= true;
    }

    /// Takes the bottom of `ui`.
    pub(crate) fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let height = ui.available_height();
        // By the window, since the frame strip above may appear a few passes later.
        let window = ui.ctx().content_rect().height();
        let usual_height = (window * 0.34).max(200.0).min(window * 0.44).round();
        let panel = match self.is_open {
            true => egui::Panel::bottom("tabs")
                .resizable(true)
                .default_size(self.height.chosen.unwrap_or(usual_height))
                .size_range(90.0..=(height - 90.0).max(90.0)),
            false => egui::Panel::bottom("tab titles").resizable(false),
        };
        let frame = egui::Frame::new().fill(theme::PANEL);
        let frame = frame.inner_margin(egui::Margin::symmetric(8, 2));
        let was_open = self.is_open;
        let shown = panel.frame(frame).show(ui, |ui| {
            ui.horizontal(|ui| self.titles_ui(ui, context));
            if !self.is_open {
                return;
            }
            // A tab must not push the timeline aside, however much it holds.
            let body = ui.available_rect_before_wrap();
            ui.take_available_space();
            let mut ui = ui.new_child(egui::UiBuilder::new().id_salt(self.front).max_rect(body));
            ui.shrink_clip_rect(body.expand(2.0));
            let mut tabs = self.groups.iter_mut().flat_map(|group| &mut group.tabs);
            if let Some(tab) = tabs.find(|tab| tab.title() == self.front) {
                tab.ui(&mut ui, context);
            }
        });
        if was_open {
            self.height.follow(ui, shown.response.rect.height());
        }
    }

    fn titles_ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        ui.spacing_mut().item_spacing.x = 2.0;
        // In a narrow window the titles move closer, and in a narrower one they scroll.
        let room = ui.available_width() - 24.0;
        let padding = if room < 1000.0 { 8.0 } else { 18.0 };
        let scroll = egui::ScrollArea::horizontal()
            .id_salt("titles")
            .max_width(room);
        let front = self.is_open.then_some(self.front);
        scroll.show(ui, |ui| {
            for group in &mut self.groups {
                let own = front.filter(|it| group.has(it));
                group.last = own.unwrap_or(group.last);
                if tab(ui, group.title, padding, own.is_some()).clicked() {
                    context.request(ViewAction::ShowTab(group.last));
                }
            }
            let in_front = self
                .groups
                .iter()
                .find(|it| Some(it.last) == front && it.tabs.len() > 1);
            if let Some(group) = in_front {
                ui.add(egui::Separator::default().spacing(padding));
                for title in group.tabs.iter().map(|tab| tab.title()) {
                    if ui.selectable_label(title == group.last, title).clicked() {
                        context.request(ViewAction::ShowTab(title));
                    }
                }
            }
        });
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            let (icon, name) = match self.is_open {
                true => (Icon::Down, "Hide the tabs"),
                false => (Icon::Up, "Show the tabs"),
            };
            if widgets::icon_button(ui, icon, name).clicked() {
                self.toggle();
            }
            scope_ui(ui, context);
        });
    }
}

fn tab(ui: &mut Ui, title: &str, padding: f32, is_in_front: bool) -> egui::Response {
    let font = egui::TextStyle::Body.resolve(ui.style());
    let text = ui
        .painter()
        .layout_no_wrap(title.into(), font, egui::Color32::PLACEHOLDER);
    let (rect, response) =
        ui.allocate_exact_size(vec2(text.size().x + padding, 26.0), Sense::click());
    response.widget_info(|| WidgetInfo::selected(Role::Tab, true, is_in_front, title));
    let is_lit = is_in_front || response.hovered() || response.has_focus();
    let color = if is_lit { theme::STRONG } else { theme::WEAK };
    ui.painter()
        .galley(rect.center() - text.size() / 2.0, text, color);
    if is_in_front {
        let line = rect
            .with_min_y(rect.bottom() - 2.0)
            .shrink2(vec2(padding / 4.0, 0.0));
        ui.painter().rect_filled(line, 1.0, theme::ACCENT);
    }
    response
}

/// Says what the tabs are limited to, with a button to lift each limit.
fn scope_ui(ui: &mut Ui, context: &ViewContext<'_>) {
    let selection = context.selection;
    let range = selection
        .range
        .as_ref()
        .map(|range| range.end - range.start);
    let range = range.map(|length| format!("range of {}", units::duration(length)));
    let time = range.or(selection
        .frame
        .as_ref()
        .map(|frame| format!("frame {}", frame.index)));
    let thread = selection
        .thread
        .map(|tid| crate::details::thread_label(context.capture, tid));
    for (text, name, action) in [
        (thread, "Select all threads", ViewAction::SelectThread(None)),
        (
            time,
            "Select the whole capture",
            ViewAction::SelectRange(None),
        ),
    ] {
        if let Some(text) = text.filter(|_| ui.available_width() > 60.0) {
            ui.add_space(8.0);
            if widgets::icon_button(ui, Icon::Close, name).clicked() {
                context.request(action);
            }
            let text = RichText::new(widgets::shortened(&text, 40)).color(theme::ACCENT);
            ui.add(egui::Label::new(text).truncate());
        }
    }
}
