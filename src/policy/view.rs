use anyhow::Result;

use super::follow::{Followed, Rejection};
use crate::context::Context;
use crate::source::git::Checkout;
use crate::source::{Desired, RelPath, Scope, Want};
use crate::spec::FileKind;
use crate::store::Store;
use crate::text::Digest;

/// What a reconciler works from: a scope's declarations, and the standing they have.
pub struct View {
    /// The working tree, which projections and the built-in tracker always follow.
    pub desired: Desired,
    /// Set if what runs comes from a ref's commit instead.
    pub followed: Option<Followed>,
    pub checkout: Option<Checkout>,
    /// Why the repository could not be read.
    pub git_fault: Option<String>,
    /// Whether the person has approved whatever `declared` says.
    pub trusted: bool,
    pub trusts_working_tree: bool,
    /// The digests that whoever started this process vouches for.
    vouched: Vec<String>,
}

impl View {
    pub fn load(
        ctx: &Context,
        store: &Store,
        scope: &Scope,
        want: fn(FileKind) -> Want,
    ) -> Result<Self> {
        Self::of_paths(ctx, store, scope, want, RelPath::EVERYTHING)
    }

    /// A view of no more than what lies at or below `paths`.
    pub fn of_paths(
        ctx: &Context,
        store: &Store,
        scope: &Scope,
        want: fn(FileKind) -> Want,
        paths: &[RelPath],
    ) -> Result<Self> {
        let mut view =
            Self::of_working_tree(ctx, Desired::load_from(Default::default(), scope, want, paths));
        view.follow(ctx, store, want, paths)?;
        Ok(view)
    }

    /// As if no ref were followed.
    pub fn of_working_tree(ctx: &Context, desired: Desired) -> Self {
        let mut view = Self {
            desired,
            followed: None,
            checkout: None,
            git_fault: None,
            trusted: false,
            trusts_working_tree: false,
            vouched: Vec::new(),
        };
        view.refresh_checkout(ctx);
        view
    }

    pub fn vouching_for(self, digests: &[String]) -> Self {
        Self { vouched: digests.into(), ..self }
    }

    /// Whether this version of something counts as approved without having been.
    pub fn trusts(&self, digest: &Digest) -> bool {
        self.trusted || self.vouched.contains(&digest.0)
    }

    /// Reads HEAD again. [`View::follow`] must come after.
    pub fn refresh_checkout(&mut self, ctx: &Context) {
        if !self.scope().is_project() {
            return;
        }
        let entry = ctx.settings.project(self.scope());
        let found = match entry.map(|entry| (ctx.home.checkout_of(entry), entry.followed())) {
            Some((Some(own), _)) => Checkout::of(&own),
            Some((None, Some(_))) => Checkout::around(self.scope().root()),
            _ => Checkout::of(self.scope().root()),
        };
        (self.checkout, self.git_fault) = found
            .map_or_else(|error| (None, Some(format!("{error:#}"))), |checkout| (checkout, None));
        // Our own checkout is only ever at an accepted commit. In the person's, nothing is signed.
        self.trusts_working_tree = entry.filter(|entry| entry.trust).is_some_and(|entry| {
            let branch = entry
                .reference
                .as_deref()
                .or(entry.trusted_branch.as_deref())
                .filter(|_| !entry.require_signed);
            entry.url.is_some() || (branch.is_some() && branch == self.branch())
        });
        self.trusted = self.trusts_working_tree;
    }

    /// Moves on to the commit that should be live, if a ref is followed, and returns the places that differ there.
    pub fn follow(
        &mut self,
        ctx: &Context,
        store: &Store,
        want: fn(FileKind) -> Want,
        paths: &[RelPath],
    ) -> Result<Vec<RelPath>> {
        let Some(entry) =
            ctx.settings.project(self.scope()).filter(|entry| entry.followed().is_some())
        else {
            return Ok(self.followed.take().map(|_| RelPath::default()).into_iter().collect());
        };
        self.trusted = false;
        let followed = self.followed.get_or_insert_with(|| Followed::nothing(&self.desired.scope));
        let changed = followed.advance(ctx, store, entry, self.checkout.as_ref(), (want, paths))?;
        self.trusted = entry.trust && followed.is_on_ref;
        self.trusts_working_tree &= entry.url.is_none() || self.trusted;
        Ok(changed)
    }

    /// The files that say what runs: tasks, the agent and flow's dials.
    pub fn declared(&self) -> &Desired {
        self.followed.as_ref().map_or(&self.desired, |followed| &followed.desired)
    }

    /// `config.local.json` is never committed, so it is always the working tree's.
    pub fn flow_config(&self) -> Result<crate::spec::flow::FlowConfig, crate::diagnostic::Invalid> {
        self.declared().flow_config(&self.desired)
    }

    pub fn scope(&self) -> &Scope {
        &self.desired.scope
    }

    /// The commit that is live, or that the working tree is at.
    pub fn revision(&self) -> Option<&str> {
        match &self.followed {
            Some(followed) => followed.commit(),
            None => self.checkout.as_ref()?.commit.as_deref(),
        }
    }

    pub fn rejection(&self) -> Option<&Rejection> {
        self.followed.as_ref()?.rejection.as_ref()
    }

    pub fn branch(&self) -> Option<&str> {
        self.checkout.as_ref()?.branch.as_deref()
    }

    /// What git is doing to the working tree just now.
    pub fn unfinished(&self) -> Option<&'static str> {
        self.checkout.as_ref()?.unfinished()
    }
}
