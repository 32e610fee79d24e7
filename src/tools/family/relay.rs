//! Words that go from one member to another. They start no turn there, so they never act with the reader's rights.

use super::{Contact, Contacts};
use crate::schedule::{Job, JobId, Request};
use crate::tools::provenance::destination;
use crate::tools::{Call, Failure};
use crate::types::{Address, Role, UnixMs};

/// The member or family group at `to`, if the caller is a member too.
pub fn member_at<'a>(call: &Call, contacts: &'a Contacts, to: &Address) -> Option<&'a Contact> {
    let is_here = |it: &Contact| contacts.at(&call.caller.address).is_some_and(|here| here.chat == it.chat);
    contacts.at(to).filter(|it| call.policy.role > Role::Guest && it.role > Role::Guest && !is_here(it))
}

/// An owner's model has the owner's files before it. So if it may have been misled, or sends one of them, the owner's
/// own words must have asked it to tell someone.
pub fn needs_no_approval(call: &Call, to: &Contact, has_file: bool) -> bool {
    let is_asked_for = || {
        let said = call.host.persons_words();
        to.is_named_in(&said) || destination::asks_to_send(&said)
    };
    call.policy.role == Role::Family || !has_file && !call.provenance().has_strangers_text() || is_asked_for()
}

/// Puts ids in place of the names in a job's fields. Says whether it is a new reminder for family that needs no approval.
pub fn address_job(call: &Call, request: &mut Request) -> Result<bool, Failure> {
    let is_new = matches!(request, Request::Add(_));
    let (Request::Add(fields) | Request::Update(_, fields)) = request else { return Ok(false) };
    let (contacts, here) = (call.host.contacts(), &call.caller.address);
    for chat in fields.chats_mut().filter(|chat| !chat.is_empty()) {
        if let Some(contact) = contacts.resolve(chat, here).map_err(|why| why.to_string())? {
            *chat = contact.id();
        }
    }
    let job = Job::from_fields(JobId::from_random(0), call.caller, fields, UnixMs::now(), &call.settings.timezone);
    let is_free = |to: &Address| {
        to == here || member_at(call, &contacts, to).is_some_and(|it| needs_no_approval(call, it, false))
    };
    Ok(is_new && job.is_ok_and(|job| job.payload.is_reminder() && job.addresses().all(is_free)))
}
