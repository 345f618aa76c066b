// Hands the X server a pixmap for each present, as a hardware driver does and a software one does not.
// Every fourth is aimed at the same refresh as the next, and so is skipped. What the server says of each
// is printed as `displayed,TIME`, or with 0.
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xcb/present.h>

#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "failed: %s\n", #holds), exit(1)))

enum { SIZE = 32 };

static xcb_pixmap_t pixmap;
static xcb_special_event_t *completions;

static void prepare_pixmaps(xcb_connection_t *x, xcb_window_t window) {
    xcb_screen_t *screen = xcb_setup_roots_iterator(xcb_get_setup(x)).data;
    xcb_create_pixmap(x, screen->root_depth, pixmap = xcb_generate_id(x), window, SIZE, SIZE);
    uint32_t events = xcb_generate_id(x);
    completions = xcb_register_for_special_xge(x, &xcb_present_id, events, NULL);
    CHECK(!xcb_request_check(x, xcb_present_select_input_checked(x, events, window, XCB_PRESENT_EVENT_MASK_COMPLETE_NOTIFY)));
}

static void send_pixmap(xcb_connection_t *x, xcb_window_t window, uint32_t serial) {
    static uint64_t refresh;
    static uint32_t finished;
    // Two refreshes ahead, so that the next pixmap has time to replace this one.
    xcb_present_pixmap(x, window, pixmap, serial, 0, 0, 0, 0, 0, 0, 0, 0, refresh ? refresh + 2 : 0, 0, 0, 0, NULL);
    xcb_flush(x);
    if (serial % 4 == 2) return;
    // The completions of a pair come in either order.
    uint64_t times[2];
    for (uint32_t left = serial - finished; left > 0; left--) {
        xcb_present_complete_notify_event_t *event = (void *)xcb_wait_for_special_event(x, completions);
        CHECK(event);
        times[event->serial % 2] = event->mode == XCB_PRESENT_COMPLETE_MODE_SKIP ? 0 : event->ust * 1000;
        refresh = event->msc;
        free(event);
    }
    while (finished < serial) printf("displayed,%" PRIu64 "\n", times[++finished % 2]);
}
