"""The studies of the two papers, each a function from data sets and settings to a Result."""

#: Where each is, as module:function. They are imported only when they run.
STUDIES = {
    "familiarity": "familiarity:familiarity",
    "stickiness": "stickiness:stickiness",
    "definitions": "definitions:definitions",
    "prior-pull": "prior_pull.study:prior_pull",
}
