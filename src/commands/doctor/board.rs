//! The system and, on a Jetson, the board, its JetPack and its power mode.

use std::path::Path;

use super::diagnosis::{Diagnosis, Grade};
use crate::base::sync::cores;

/// Reads the files under `root`, which is `/` but in tests.
pub fn examine(root: &Path, diagnosis: &mut Diagnosis) {
    let read = |path: &str| std::fs::read_to_string(root.join(path)).ok();
    let system = read("etc/os-release")
        .and_then(|text| Some(between(&text, "PRETTY_NAME=\"", "\"")?.to_owned()));
    diagnosis.add(
        Grade::Fine,
        "system",
        format!("{}, {} cores", system.as_deref().unwrap_or("Linux"), cores()),
    );

    let Some(release) = read("etc/nv_tegra_release") else { return };
    let model = read("proc/device-tree/model").unwrap_or_else(|| "a Jetson".into());
    diagnosis.add(Grade::Fine, "board", model.trim_end_matches('\0'));
    let (grade, jetpack) = jetpack(&release);
    diagnosis.add(grade, "JetPack", jetpack);

    let mode = read("var/lib/nvpmodel/status")
        .and_then(|status| power_mode(&status, &read("etc/nvpmodel.conf")?));
    match mode {
        Some(name) if name.starts_with("MAXN") => diagnosis.add(Grade::Fine, "power mode", name),
        mode => {
            let mode = mode.as_deref().unwrap_or("unknown");
            let remedy = "for full speed choose the highest mode of /etc/nvpmodel.conf with `sudo nvpmodel -m N`";
            diagnosis.add(Grade::Note, "power mode", format!("{mode}; {remedy}"));
        }
    }
}

/// From a line such as `# R32 (release), REVISION: 7.1, GCID: ...`.
fn jetpack(release: &str) -> (Grade, String) {
    let (Some(major), Some(revision)) =
        (between(release, "# R", " "), between(release, "REVISION: ", ","))
    else {
        return (Grade::Note, "unknown: /etc/nv_tegra_release names no release".into());
    };
    let minor = revision.split('.').next().and_then(|minor| minor.parse().ok()).unwrap_or(0);
    let (grade, name) = match (major.parse().unwrap_or(0), minor) {
        (..32, _) | (32, ..7) => {
            (Grade::Problem, "older than 4.6.1, whose TensorRT is needed; update the board")
        }
        (32, _) => (Grade::Fine, "4.6"),
        (34 | 35, _) => (Grade::Fine, "5"),
        (36, _) => (Grade::Fine, "6"),
        (38 | 39, _) => (Grade::Fine, "7"),
        _ => (Grade::Note, "unknown to this framepipe; run `framepipe doctor --self-test`"),
    };
    (grade, format!("{name} (L4T R{major}.{revision})"))
}

/// `status` holds `pmode:0002`, and `modes` lines such as `< POWER_MODEL ID=2 NAME=15W >`.
fn power_mode(status: &str, modes: &str) -> Option<String> {
    let id: u32 =
        status.split_whitespace().find_map(|word| word.strip_prefix("pmode:"))?.parse().ok()?;
    let start = format!("< POWER_MODEL ID={id} NAME=");
    modes
        .lines()
        .find_map(|line| Some(line.strip_prefix(&start)?.trim_end_matches([' ', '>']).to_owned()))
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stand_in_board(release: &str, mode: u32) -> Diagnosis {
        let root = tempfile::tempdir().unwrap();
        let files = [
            (
                "etc/nv_tegra_release",
                format!("# {release}, GCID: 1, BOARD: t210ref, EABI: aarch64\n"),
            ),
            ("proc/device-tree/model", "NVIDIA Jetson Nano Developer Kit\0".into()),
            ("var/lib/nvpmodel/status", format!("pmode:{mode:04} fmode:quiet\n")),
            (
                "etc/nvpmodel.conf",
                "< POWER_MODEL ID=0 NAME=MAXN >\n< POWER_MODEL ID=1 NAME=5W >\n".into(),
            ),
        ];
        for (path, text) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let mut diagnosis = Diagnosis::default();
        examine(root.path(), &mut diagnosis);
        diagnosis
    }

    #[test]
    fn a_board_in_a_low_power_mode_is_told_the_remedy() {
        let diagnosis = stand_in_board("R32 (release), REVISION: 7.1", 1);
        let text = diagnosis.to_string();
        assert!(diagnosis.is_usable());
        for fact in ["Jetson Nano Developer Kit\n", "4.6 (L4T R32.7.1)", "5W; for full speed"] {
            assert!(text.contains(fact), "{text}");
        }
        assert!(
            stand_in_board("R36 (release), REVISION: 4.3", 0)
                .to_string()
                .contains("power mode    MAXN\n")
        );
    }

    #[test]
    fn a_jetpack_that_is_too_old_is_a_problem() {
        assert!(!stand_in_board("R32 (release), REVISION: 6.1", 0).is_usable());
    }
}
