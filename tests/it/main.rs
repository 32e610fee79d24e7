//! Tests of the real binary against fake services on loopback. One module a topic, in one test program, since linking
//! is most of the cost of building a test.

mod agent;
mod agents;
mod approvals;
mod browser;
mod channels;
mod chat;
mod clock;
mod context;
mod conversation;
mod durability;
mod groups;
mod hooks;
mod hostile;
mod import;
mod input;
mod layering;
mod lifecycle;
mod maintenance;
mod manage;
mod mcp;
mod media_in;
mod media_out;
mod memory;
mod models;
mod network;
mod node;
mod old_stores;
mod people;
mod policy;
mod providers;
mod queue;
mod schedule;
mod schedule_delays;
mod service;
mod sessions;
mod settings;
mod setup;
mod skills;
mod spend;
mod state_dir;
mod subagents;
mod supervision;
pub mod support;
mod targets;
mod telegram;
mod waiting;
mod web;

mod appliance;
pub mod tools;
mod transcript;
mod webhook;

mod egress;
mod port;
mod sandbox;
