//! Signing in, and making the owner.

use anyhow::Result;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::document;
use crate::http::route::Call;
use crate::policy::{Actor, login};

#[derive(Deserialize)]
struct Then {
    #[serde(default)]
    then: String,
}

/// Only a plain path of ours, so that a link cannot send the person elsewhere once they sign in.
fn is_own_path(path: &str) -> bool {
    path.starts_with('/')
        && !path.contains("//")
        && path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_".contains(c))
}

pub(super) fn form(is_new: bool, then: &str) -> Markup {
    let (api, label) = if is_new {
        ("POST /api/auth/sign-up", "Create the owner")
    } else {
        ("POST /api/auth/sign-in", "Sign in")
    };
    let shortest = login::PASSWORD_LENGTH.start();
    html! {
        form #login.fields method="post" data-api=(api) data-goto=(then) {
            label { "Email" input type="email" name="email" required autocomplete="username"; }
            label {
                "Password" @if is_new { ", of at least " (shortest) " characters" }
                input type="password" name="password" required minlength=[is_new.then_some(shortest)]
                    autocomplete=(if is_new { "new-password" } else { "current-password" });
            }
            .actions { button.primary { (label) } }
        }
    }
}

pub(super) fn page(call: &Call) -> Result<Response> {
    let Then { then } = call.query()?;
    let then = if is_own_path(&then) { &then } else { "/" };
    if call.actor != Actor::Outsider {
        return Ok(Redirect::to(then).into_response());
    }
    let is_new = login::owner(&call.store)?.is_none();
    let body = html! {
        main.card {
            h1.brand { img src="/icon.svg" alt="" width="28" height="28"; "dorkos" }
            @if is_new { p { "Login is on, and there is no account yet. The first is the owner, and the only one." } }
            (form(is_new, then))
            @if !is_new { p.muted { "Forgotten the password? Run " code { "dorkos auth password" } " where the daemon runs." } }
        }
    };
    Ok(document("Sign in", "alone", body).into_response())
}
