//! Tests of the real binary against fake services on loopback. One module a topic, in one test program, since linking
//! is most of the cost of building a test.

mod agent;
mod agents;
mod approvals;
#[cfg(feature = "browser")]
mod browser;
#[cfg(feature = "care")]
mod care;
#[cfg(all(feature = "media", feature = "schedule"))]
mod channels;
mod chat;
mod clock;
mod context;
mod conversation;
mod durability;
mod groups;
mod hooks;
mod hostile;
#[cfg(feature = "import")]
mod import;
mod input;
mod layering;
mod lifecycle;
mod manage;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "media")]
mod media_in;
#[cfg(feature = "media")]
mod media_out;
#[cfg(feature = "memory")]
mod memory;
mod models;
mod network;
#[cfg(feature = "node")]
mod node;
#[cfg(all(feature = "import", feature = "mcp", feature = "node"))]
mod old_stores;
mod people;
mod policy;
mod queue;
#[cfg(feature = "schedule")]
mod schedule;
#[cfg(feature = "schedule")]
mod schedule_delays;
mod service;
mod sessions;
mod settings;
mod setup;
#[cfg(feature = "skills")]
mod skills;
mod spend;
mod state_dir;
mod subagents;
mod supervision;
pub mod support;
mod targets;
mod telegram;
#[cfg(feature = "web")]
mod web;

#[cfg(feature = "appliance")]
mod appliance;
pub mod tools;
#[cfg(feature = "webhook")]
mod webhook;

mod egress;
#[cfg(feature = "port")]
mod port;
mod sandbox;
