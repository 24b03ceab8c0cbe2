use toml::Table;

use super::{Edit, TableKind, document};
use crate::config::Config;
use crate::config::parse::parse;

const TABLES: &str = "# header
conf = 0.30 # beside a key

# above the first
[[source]]
name = 'a'
uri = 'rtsp://a'
[[source.ignore]]
points = [[0, 0], [1, 0], [1, 1]]

# above a line
[[line]]
name = 'a'
source = 'a'
from = [0.50, 0]
to = [0.5, 1]

[[source]]
name = 'b'
uri = 'rtsp://b'

# at the end
";
const INLINE: &str = "# header
source = [
  # above the first
  { name = 'a', uri = 'rtsp://a' },
  { name = 'b', uri = 'rtsp://b' },
] # beside a key
# above a line
line = { name = 'a', from = [0.5, 0], to = [0.5, 1] }
[zone]
name = 'b'
points = [[0, 0], [1, 0], [1, 1]]
# at the end";

fn put(kind: TableKind, name: &str, keys: &str) -> Edit {
    Edit::put(kind, name, keys.parse::<Table>().unwrap(), Vec::new()).unwrap()
}

fn edited(text: &str, edit: &Edit) -> String {
    document::edited(text, &parse(text).unwrap(), edit).unwrap()
}

#[test]
fn any_edits_say_in_the_text_what_they_did_to_the_config_and_keep_the_comments() {
    let mut rng = fastrand::Rng::with_seed(16);
    let names = ["a", "b", "c", "\"'''\\\n[[x]]\u{7f}é"];
    for round in 0..150 {
        let mut text = [TABLES, INLINE, &TABLES.replace('\n', "\r\n")][round % 3].to_owned();
        for _ in 0..8 {
            let (name, x) = (rng.choice(names).unwrap(), rng.f64());
            let on = rng.choice(["", "source = 'a'", "source = 'b'"]).unwrap();
            let (kind, keys) = match rng.u8(..4) {
                0 => (TableKind::Source, format!("uri = 'rtsp://{x}'")),
                1 => (TableKind::Source, format!("uri = 'x'\nignore = [{{points = [[{x}, 0]]}}]")),
                2 => (TableKind::Line, format!("from = [{x}, 0]\nto = [1, 1]\n{on}")),
                _ => (TableKind::Zone, format!("points = [[{x}, 0]]\nanchor = 'center'\n{on}")),
            };
            let edit =
                if rng.bool() { put(kind, name, &keys) } else { Edit::delete(kind, name, None) };
            let wanted = edit.applied_to(&parse(&text).unwrap());
            text = edited(&text, &edit);
            assert_eq!(parse(&text).expect(&text), wanted, "{text}");
        }
        for comment in ["header", "beside a key", "above the first", "above a line", "at the end"] {
            assert_eq!(text.matches(&format!("# {comment}")).count(), 1, "{comment}: {text}");
        }
        let crlf = if round % 3 == 2 { text.matches('\n').count() } else { 0 };
        assert_eq!(text.matches("\r\n").count(), crlf);
    }
}

#[test]
fn an_edit_changes_no_other_letter() {
    let added = edited(TABLES, &put(TableKind::Source, "c", "fps = 5\nuri = 'rtsp://c'"));
    assert_eq!(added, format!("{TABLES}\n[[source]]\nname = \"c\"\nuri = \"rtsp://c\"\nfps = 5\n"));
    assert_eq!(edited(&added, &Edit::delete(TableKind::Source, "c", None)), TABLES);
    let moved = put(TableKind::Line, "a", "source = 'a'\nfrom = [0.5, 0]\nto = [0.7, 1]");
    assert_eq!(edited(TABLES, &moved), TABLES.replace("[0.5, 1]", "[0.7, 1]"));
}

#[test]
fn a_source_takes_what_is_on_it_alone_and_the_later_ones_keep_their_names() {
    let text = "source = ['rtsp://0', 'rtsp://1']
        line = [{name = 'own', source = 'cam0', from = [0, 0], to = [1, 1]},
                {name = 'all', from = [0, 0], to = [1, 1]}]
        alert = [{name = 'x', on = 'own'}, {name = 'y', on = 'all'}]";
    let mut running: Config = parse(text).unwrap();
    (0..2).for_each(|index| running.sources[index].name = Some(format!("cam{index}")));
    let edit = Edit::delete(TableKind::Source, "cam0", None);
    let left = parse(&document::edited(text, &running, &edit).unwrap()).unwrap();
    assert_eq!(left, edit.applied_to(&running));
    assert_eq!(left.sources[0].name.as_deref(), Some("cam1"));
    assert_eq!([left.lines.len(), left.alerts.len()], [1, 1]);
    assert_eq!([&left.lines[0].name, &left.alerts[0].name], ["all", "y"]);
}
