//! The viewer, driven through its controls. One program holds all the tests, since it links slowly.

mod answer;
mod choices;
mod connection;
mod driver;
mod files;
mod frames;
mod live;
mod panels;
mod synthetic;
mod timeline;
