//! How an engine's check against the CPU went, which a marker file beside it records.

use std::fs;

use super::{CachedPlan, more_precise, precision};
use crate::base::error::Result;
use crate::base::files::write_atomically;

const AGREED: &str = "agreed";
const DISAGREED: &str = "disagreed";
const UNCHECKED: &str = "unchecked";

impl CachedPlan {
    pub fn precision(&self) -> &'static str {
        precision(&self.recipe)
    }

    /// That of the engine which replaces this one if it disagrees with the CPU.
    pub fn next_precision(&self) -> Option<&'static str> {
        self.recipe.fp16.then(|| precision(&more_precise(&self.recipe)))
    }

    pub fn needs_check(&self) -> bool {
        !self.is_marked(AGREED)
    }

    pub(super) fn has_disagreed(&self) -> bool {
        self.is_marked(DISAGREED)
    }

    /// Notes that there was nothing to compare it with, so that a machine without a network waits
    /// only once for ONNX Runtime's download.
    pub fn leave_unchecked(&self) {
        let _ = write_atomically(&self.path.with_extension(UNCHECKED), &[]);
    }

    pub fn was_left_unchecked(&self) -> bool {
        self.is_marked(UNCHECKED)
    }

    /// Those to blame if `plans`, which run together, disagree: an FP32 one only where all are.
    pub fn suspects(plans: &[Self]) -> impl Iterator<Item = &Self> {
        let any_fp16 = plans.iter().any(|plan| plan.recipe.fp16);
        plans.iter().filter(move |plan| plan.recipe.fp16 == any_fp16)
    }

    pub fn record_check(plans: &[Self], agreed: bool) -> Result<()> {
        let mark = |plan: &Self, [old, new]: [&str; 2]| {
            let _ = fs::remove_file(plan.path.with_extension(old));
            write_atomically(&plan.path.with_extension(new), &[])
        };
        match agreed {
            true => plans.iter().try_for_each(|plan| mark(plan, [DISAGREED, AGREED])),
            false => Self::suspects(plans).try_for_each(|plan| mark(plan, [AGREED, DISAGREED])),
        }
    }

    fn is_marked(&self, marker: &str) -> bool {
        self.path.with_extension(marker).exists()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cuda::plans::tests::recipe;
    use crate::backend::cuda::tensorrt::Recipe;

    #[test]
    fn an_fp32_engine_is_checked_too_and_blamed_last() {
        let folder = tempfile::tempdir().unwrap();
        let plans = [true, false].map(|fp16| CachedPlan {
            path: folder.path().join(format!("{fp16}.engine")),
            recipe: Recipe { fp16, ..recipe(None) },
        });
        let each = |fact: fn(&CachedPlan) -> bool| plans.each_ref().map(fact);
        assert_eq!(plans.each_ref().map(CachedPlan::next_precision), [Some("FP32"), None]);
        assert_eq!(each(CachedPlan::needs_check), [true, true]);
        CachedPlan::record_check(&plans, false).unwrap();
        assert_eq!(each(CachedPlan::has_disagreed), [true, false]);
        CachedPlan::record_check(&plans[1..], false).unwrap();
        assert_eq!(each(CachedPlan::has_disagreed), [true, true]);
        CachedPlan::record_check(&plans, true).unwrap();
        assert_eq!(
            [each(CachedPlan::has_disagreed), each(CachedPlan::needs_check)],
            [[false; 2]; 2]
        );
    }
}
