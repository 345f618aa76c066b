//! The functions that the loader and the game call. `entry` hands them out, and `commands` lists
//! those of devices, queues and command buffers.

mod actions;
mod buffers;
mod commands;
mod compiles;
mod device_creation;
mod device_destruction;
mod display_times;
mod entry;
mod instances;
mod labels;
mod memory;
mod objects;
mod passes;
mod pipeline_infos;
mod pipelines;
mod queues;
mod surfaces;
mod swapchains;
mod timed;
mod waits;
