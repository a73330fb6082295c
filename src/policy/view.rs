use crate::context::Context;
use crate::source::git::Checkout;
use crate::source::{Desired, RelPath, Scope, Want};
use crate::spec::FileKind;
use crate::text::Digest;

/// What a reconciler works from: a scope's declarations, and the standing they have.
pub struct View {
    pub desired: Desired,
    pub checkout: Option<Checkout>,
    /// Why the repository could not be read.
    pub git_fault: Option<String>,
    /// Whether the person has approved whatever the files say on this branch.
    pub trusted: bool,
    /// A task's file, and the digest that whoever started this process vouches for.
    vouched: Option<(RelPath, String)>,
}

impl View {
    pub fn load(ctx: &Context, scope: &Scope, want: fn(FileKind) -> Want) -> Self {
        Self::of(ctx, Desired::load(scope, want))
    }

    pub fn of(ctx: &Context, desired: Desired) -> Self {
        let mut view =
            Self { desired, checkout: None, git_fault: None, trusted: false, vouched: None };
        view.refresh_checkout(ctx);
        view
    }

    pub fn vouching_for(self, file: &RelPath, digest: Option<&str>) -> Self {
        Self { vouched: digest.map(|digest| (file.clone(), digest.to_owned())), ..self }
    }

    pub fn vouches_for(&self, file: &RelPath, digest: &Digest) -> bool {
        self.vouched.as_ref().is_some_and(|vouched| (&vouched.0, &vouched.1) == (file, &digest.0))
    }

    /// Reads HEAD again.
    pub fn refresh_checkout(&mut self, ctx: &Context) {
        if !self.scope().is_project() {
            return;
        }
        (self.checkout, self.git_fault) = match Checkout::of(self.scope().root()) {
            Ok(checkout) => (checkout, None),
            Err(error) => (None, Some(format!("{error:#}"))),
        };
        let mut entries =
            ctx.settings.projects().filter(|(scope, entry)| scope == self.scope() && entry.trust);
        self.trusted = self.branch().is_some()
            && entries.any(|(_, entry)| entry.trusted_branch.as_deref() == self.branch());
    }

    pub fn scope(&self) -> &Scope {
        &self.desired.scope
    }

    pub fn revision(&self) -> Option<&str> {
        self.checkout.as_ref()?.commit.as_deref()
    }

    pub fn branch(&self) -> Option<&str> {
        self.checkout.as_ref()?.branch.as_deref()
    }
}
