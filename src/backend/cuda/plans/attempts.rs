//! Safer settings for a graph that does not compile.

use crate::backend::cuda::tensorrt::{Attempt, BuildFailure, BuildStep, Int8, Recipe};
use crate::base::tensor::DYNAMIC;

/// Every frame pays for the whole of a fixed batch.
const FIXED_BATCH: i64 = 8;

/// The steps that this machine has to offer.
#[derive(Clone, Copy)]
pub struct Remedies {
    /// An old board may have no other kernel for some layer than cuBLAS's or cuDNN's.
    pub libraries: bool,
    /// There is a timing cache to go without. TensorRT 8's graph compiler refuses one that was
    /// made with other libraries loaded.
    pub no_timings: bool,
    /// The builder chooses the precision, not the graph.
    pub fp32: bool,
}

/// The attempt that was asked for, then ever safer ones, each with what it changes.
fn attempts(recipe: &Recipe, remedies: Remedies) -> Vec<(Attempt, String)> {
    let mut attempt = Attempt {
        recipe: recipe.clone(),
        uses_timings: true,
        library_tactics: false,
        // A DLA runs no layer with an open shape.
        fixed_shapes: recipe.dla.is_some(),
    };
    let mut all = vec![(attempt.clone(), String::new())];
    if remedies.libraries {
        attempt.library_tactics = true;
        all.push((attempt.clone(), "with cuBLAS and cuDNN, which take more memory".into()));
    }
    if let Int8::Calibrated(..) = recipe.int8 {
        attempt.recipe.int8 = Int8::Off;
        all.push((attempt.clone(), "without INT8".into()));
    }
    if remedies.no_timings {
        attempt.uses_timings = false;
        all.push((attempt.clone(), "without the timing cache".into()));
    }
    let inputs = attempt.recipe.inputs.iter_mut();
    let open = inputs.filter(|port| port.info.shape.first() == Some(&DYNAMIC));
    let fixed = open.map(|port| {
        port.most[0] = port.most[0].min(FIXED_BATCH);
        port.least[0] = port.most[0];
        port.most[0]
    });
    if let Some(batch) = fixed.max().filter(|_| !attempt.fixed_shapes) {
        attempt.fixed_shapes = true;
        all.push((attempt.clone(), format!("with a fixed batch of {batch}")));
    }
    if remedies.fp32 && recipe.fp16 {
        attempt.recipe.fp16 = false;
        all.push((attempt, "in FP32".into()));
    }
    all
}

/// What the first attempt that compiles gives, with that attempt and all that it changed.
/// If none does, the failure is the first one's.
pub fn first_success<T>(
    recipe: &Recipe,
    remedies: Remedies,
    mut build: impl FnMut(&Attempt) -> Result<T, BuildFailure>,
) -> Result<(T, Attempt, String), BuildFailure> {
    let (mut failures, mut changes) = (Vec::<BuildFailure>::new(), Vec::new());
    for (attempt, change) in attempts(recipe, remedies) {
        match failures.last() {
            Some(BuildFailure { step: BuildStep::Compile, error }) => {
                log::warn!("{error}; trying again {change}");
                changes.push(change);
            }
            Some(_) => break,
            None => {}
        }
        match build(&attempt) {
            Ok(built) => return Ok((built, attempt, changes.join(", "))),
            Err(failure) => failures.push(failure),
        }
    }
    Err(failures.swap_remove(0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cuda::plans::tests::recipe;
    use crate::base::error::Error;

    const ALL: Remedies = Remedies { libraries: true, no_timings: true, fp32: true };

    fn outcome(
        remedies: Remedies,
        step: BuildStep,
        works: impl Fn(&Attempt) -> bool,
    ) -> Result<(Attempt, String), String> {
        let recipe = Recipe { int8: Int8::Calibrated("key".into(), [].into()), ..recipe(None) };
        let mut count = 0;
        let build = |attempt: &Attempt| {
            count += 1;
            works(attempt).then_some(()).ok_or(BuildFailure { step, error: Error::failure(count) })
        };
        let outcome = first_success(&recipe, remedies, build);
        outcome.map(|((), attempt, changes)| (attempt, changes)).map_err(|it| it.error.to_string())
    }

    #[test]
    fn only_a_failure_to_compile_is_tried_again_and_only_where_allowed() {
        let needs_libraries = |attempt: &Attempt| attempt.library_tactics;
        assert!(outcome(ALL, BuildStep::Compile, needs_libraries).is_ok());
        let without = Remedies { libraries: false, ..ALL };
        assert_eq!(outcome(without, BuildStep::Compile, needs_libraries).unwrap_err(), "1");
        assert!(outcome(ALL, BuildStep::Import, needs_libraries).is_err());
    }

    #[test]
    fn no_more_is_given_up_than_it_takes() {
        assert_eq!(outcome(ALL, BuildStep::Compile, |_| true).unwrap().1, "");
        let remedies = Remedies { libraries: false, ..ALL };
        let (attempt, changes) =
            outcome(remedies, BuildStep::Compile, |attempt| attempt.fixed_shapes).unwrap();
        assert_eq!(changes, "without INT8, without the timing cache, with a fixed batch of 8");
        assert!(attempt.recipe.fp16 && attempt.recipe.inputs[0].most == [8, 3]);
        assert!(outcome(remedies, BuildStep::Compile, |attempt| !attempt.recipe.fp16).is_ok());
    }
}
