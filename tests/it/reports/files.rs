//! The pictures and the page.

use super::{RULES, scratch};

#[test]
fn pictures_show_where_objects_were_and_point_out_what_never_moves() {
    let scratch = scratch();
    let words = "det: the `person` at 0.60, 0.20 never moves, and is there 100% of the time";
    let said =
        scratch.run("report a.db --heatmap heat.png --paths paths.png").ends(0, &[words]).stderr;
    for name in ["heat.png", "paths.png"] {
        let picture = image::open(scratch.path(name)).unwrap().into_rgb8();
        let is_blank = |y| picture.get_pixel(400, y) == picture.get_pixel(10, 630);
        assert_eq!(picture.dimensions(), (1280, 640));
        assert_eq!(
            [200, 320, 384, 448, 512, 576].map(is_blank),
            [true, false, true, false, true, false]
        );
    }
    let area = said.split_once("add an [[ignore]] with ").unwrap().1;
    scratch.write("ignore.toml", format!("[[ignore]]\n{area}"));
    assert_eq!(scratch.run("report a.db -c ignore.toml --heatmap heat.png").success().stderr, "");
    scratch.run("report a.db --paths paths.gif").ends(2, &["paths.gif: name a .png or a .jpg"]);
}

#[test]
fn the_page_is_one_file_in_which_names_stay_text() {
    let scratch = scratch();
    scratch.write("rules.toml", RULES.replace("'left'", "'<script>\"'"));
    scratch.write("hand.csv", "name,direction,count\nmiddle,east,3\n");
    scratch
        .run("report a.db -c rules.toml --every 10s --against hand.csv --html out.html")
        .success();
    let page = scratch.read("out.html");
    for title in
        ["Movements", "Counts", "Stays", "Speeds", "A sample to check", "Against a count by hand"]
    {
        assert!(page.contains(&format!("<h3>{title}</h3>")), "{title}");
    }
    assert!(page.contains(
        "<td class=\"\">east</td><td class=\"number\">2</td><td class=\"number\">54.0</td>"
    ));
    assert!(page.contains("&lt;script&gt;&quot; → right") && !page.contains("<script"));
    assert_eq!(
        (page.matches("class=\"tick\"").count(), page.matches("role=\"img\"").count()),
        (3, 4)
    );
    let links = page.split("src=\"").skip(1).chain(page.split("href=\"").skip(1));
    assert!(links.into_iter().all(|link| link.starts_with("data:") || link.starts_with('#')));
}
