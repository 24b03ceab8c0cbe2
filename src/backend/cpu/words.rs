//! SigLIP's text tower, which always runs on the CPU.

use super::network::{OrtNetwork, bytes_of, to_value};
use crate::base::error::{Context, Result};
use crate::base::sync::cores;
use crate::base::tensor::DType;
use crate::config::ModelConfig;
use crate::model::{ModelFile, PromptVectors, Prompts, Siglip, Tokenizer};

/// One text is too little work for more.
const MAX_THREADS: usize = 8;

pub struct TextTower {
    pub model: Siglip,
    tokenizer: Tokenizer,
    network: OrtNetwork,
    /// That of its input: 1, the number of tokens, and a row's width.
    shape: Vec<i64>,
}

impl TextTower {
    pub fn open(model: Siglip) -> Result<Self> {
        let (tokenizer, path) = (model.tokenizer()?, model.text_tower()?);
        let file = ModelFile::open("text tower".into(), path, false)?;
        let signature = file.declared.clone().unwrap_or_default();
        let shape = signature.inputs.iter().flat_map(|input| input.shape.clone()).collect();
        let network = OrtNetwork::open(&file, None, signature, cores().min(MAX_THREADS));
        Ok(Self { network: network.context(file.path.display())?, model, tokenizer, shape })
    }

    /// Its length is 1.
    pub fn vector(&mut self, text: &str) -> Result<Vec<f32>> {
        let tokens = self.tokenizer.tokens(text, self.shape[1] as usize)?;
        let rows = to_value(DType::Float32, self.shape.clone(), self.model.token_rows(&tokens)?)?;
        let outputs = self.network.run([&rows].into_iter())?;
        let vector = DType::Float32.decode(bytes_of(&outputs[0], DType::Float32)?);
        let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
        Ok(vector.iter().map(|value| value / length).collect())
    }
}

/// The vectors for those of `running` whose texts are others in `models`. Nothing is set yet.
pub fn changed_prompts<'a>(
    running: impl Iterator<Item = &'a Prompts>,
    models: &[ModelConfig],
) -> Result<Vec<(Prompts, PromptVectors)>> {
    let changed = running.filter_map(|prompts| {
        let model = models.iter().find(|model| model.name() == *prompts.model)?;
        (model.prompts != prompts.get().texts).then_some((prompts, model))
    });
    let read = |(prompts, model): (&Prompts, &ModelConfig)| {
        let vectors = encode(model).context(format!("model `{}`", prompts.model))?;
        Ok((prompts.clone(), PromptVectors { texts: model.prompts.clone(), vectors }))
    };
    changed.map(read).collect()
}

fn encode(model: &ModelConfig) -> Result<Vec<Vec<f32>>> {
    let mut tower = TextTower::open(Siglip::open(&model.path)?)?;
    let scale = tower.model.logit_scale()?;
    let scaled = |(label, text): (&String, &String)| {
        let vector = tower.vector(text).context(format!("the prompt `{label}`"))?;
        Ok(vector.iter().map(|value| value * scale).collect())
    };
    model.prompts.iter().map(scaled).collect()
}
