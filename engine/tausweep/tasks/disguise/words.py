"""The words that replace names and streets. A change here changes every twin."""

_listed = str.split

# An instruction may say "he" or "your wife", so each of these suits anyone.
GIVEN = _listed("""addison adrian ainsley akira alexis amal ariel arya ashton aubrey avery bailey
    blair blake cameron camille carey carson casey charlie corey dakota dale darcy devon dominique
    eden elliot ellis emery finley frankie hadley haru hayden hikaru ira jaden jamie jesse jody
    jules kai keegan kelsey kendall kerry kiran lennox leslie lindsay logan loren marley micah
    morgan nikita noel noor parker peyton quincy reese remy riley robin rory rowan sasha shannon
    shay shiloh sidney skyler tatum terry tracy whitney yael yuki""")

FAMILY = _listed("""abbott acosta adeyemi aguilar andrade barros becker bergman blanco bondar
    brennan cardoso carvalho chandra choi conti costa delgado demir diallo dorsey duarte endo
    espinoza ferrari fischer flores fontaine gill gomes gupta hakimi hansen hoang holm ibarra
    ikeda jensen joshi kamau keller kozlov kumar lambert larsen leclerc lim lowe malek marino
    medina mehta mendez mori nasser nielsen nowak obi ortega osei pavlov pereira pham ramos reyes
    ricci romero saito salazar schmitt shah sokolov suzuki tran vargas vogel weber wong yamada
    zhang""")

STREETS = _listed("""alder ashford aspen bayview beacon birch bramble briar cypress dogwood
    fairview fernwood foxglove glenwood granite harbor hawthorn hazel heather hemlock ironwood
    juniper kestrel larch linden magnolia meadow mulberry oakridge orchard poplar primrose quarry
    redwood ridgeway rosewood sycamore tamarack walnut westgate""")

UNITS = ["unit", "suite", "apt", "apartment", "room", "flat", "office"]
"""The first that the domain does not use replaces one that it does."""

NOT_NAMES = _listed("""january february march april may june july august september october
    november december monday tuesday wednesday thursday friday saturday sunday mr mrs ms dr jr
    sr""")
"""A person may have one of these in their name, but it stays, as it means something else too."""


def pool_for(field: str) -> list[str]:
    """The words for a field that holds one part of a name, or for the first part of a whole one."""
    return FAMILY if any(sign in field.lower() for sign in ("last", "family", "sur")) else GIVEN
