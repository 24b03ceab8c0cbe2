//! Which model feeds which: names, order and cycles.

use std::collections::BTreeMap;

use crate::base::error::{Error, Result, require};
use crate::config::ModelConfig;

/// Where a wired input comes from.
#[derive(Debug, Clone, PartialEq)]
pub struct Wire {
    /// The producer's position in running order.
    pub model: usize,
    /// Left out where the producer has one output.
    pub output: Option<String>,
}

/// A model and its place in the graph.
#[derive(Debug, Clone)]
pub struct WiredModel<'a> {
    pub name: String,
    pub config: &'a ModelConfig,
    /// By the input's name.
    pub wires: BTreeMap<String, Wire>,
}

/// The models in running order: as listed, except that producers come before their consumers.
pub fn order(models: &[ModelConfig]) -> Result<Vec<WiredModel<'_>>> {
    let names = names(models)?;
    let nodes = models.iter().zip(&names).map(|(config, name)| {
        let wires = config
            .inputs
            .iter()
            .map(|(input, from)| Ok((input.clone(), wire(&names, name, from)?)));
        Ok(WiredModel { name: name.clone(), config, wires: wires.collect::<Result<_>>()? })
    });
    let mut nodes = nodes.collect::<Result<Vec<_>>>()?;
    let producers = |at: usize| Vec::from_iter(nodes[at].wires.values().map(|wire| wire.model));
    let order = in_order(&names, "inputs", producers)?;
    let place = |listed: usize| order.iter().position(|&it| it == listed).unwrap_or_default();
    nodes.iter_mut().flat_map(|it| it.wires.values_mut()).for_each(|it| it.model = place(it.model));
    Ok(order.iter().map(|&at| nodes[at].clone()).collect())
}

/// The positions of `names` as listed, except that each comes after those that it `needs` by `keys`.
pub fn in_order(
    names: &[String],
    keys: &str,
    needs: impl Fn(usize) -> Vec<usize>,
) -> Result<Vec<usize>> {
    let (mut waiting, mut order) = (Vec::from_iter(0..names.len()), Vec::new());
    while let Some(next) =
        waiting.iter().position(|&at| needs(at).iter().all(|it| order.contains(it)))
    {
        order.push(waiting.remove(next));
    }
    let stuck = Vec::from_iter(waiting.iter().map(|&at| &*names[at])).join(", ");
    let cycle = format!("the models' {keys} form a cycle, so these can never run: {stuck}");
    require(waiting.is_empty(), cycle).map(|()| order)
}

pub fn names(models: &[ModelConfig]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for model in models {
        let name = model.name();
        require(
            !names.contains(&name),
            format_args!("two models are called `{name}`; give each its own `name`"),
        )?;
        names.push(name);
    }
    Ok(names)
}

/// Reads `model` or `model.output`. Both may hold dots, so the longest name that fits wins.
fn wire(names: &[String], consumer: &str, from: &str) -> Result<Wire> {
    let fits =
        names.iter().enumerate().filter_map(|(model, name)| match from.strip_prefix(name)? {
            "" => Some(Wire { model, output: None }),
            rest => Some(Wire { model, output: Some(rest.strip_prefix('.')?.to_owned()) }),
        });
    fits.max_by_key(|wire| names[wire.model].len()).ok_or_else(|| {
        Error::usage(format!(
            "model `{consumer}` takes an input from `{from}`, but the models are: {}",
            names.join(", ")
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_graph_without_a_cycle_is_ordered_and_keeps_its_wires() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..200 {
            let mut models: Vec<_> = (0..rng.usize(1..7))
                .map(|index| {
                    let from = (0..index).filter(|_| rng.bool());
                    let inputs =
                        from.map(|from| (format!("m.{from}"), format!("m.{from}.out.0"))).collect();
                    ModelConfig { inputs, ..ModelConfig::new(format!("m.{index}.onnx")) }
                })
                .collect();
            rng.shuffle(&mut models);
            let nodes = order(&models).unwrap();
            assert_eq!(nodes.len(), models.len());
            for (place, node) in nodes.iter().enumerate() {
                for (input, wire) in &node.wires {
                    assert!(wire.model < place);
                    assert_eq!(
                        (&nodes[wire.model].name, wire.output.as_deref()),
                        (input, Some("out.0"))
                    );
                }
            }
        }
    }
}
