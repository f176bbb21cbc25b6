"""τ³-retail: orders to cancel, change, return or exchange."""

from tausweep import Domain
from tausweep_domains.common.orders import DISGUISE
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.edition import published_domain, read_json
from tausweep_domains.tau3.retail.tools import TOOLS

_UNSET = dict.fromkeys(
    (
        "cancel_reason",
        "exchange_items",
        "exchange_new_items",
        "exchange_payment_method_id",
        "exchange_price_difference",
        "return_items",
        "return_payment_method_id",
    )
)


def domain() -> Domain:
    return published_domain("retail", TOOLS, _tables, disguise=DISGUISE)


def _tables() -> Json:
    tables: Json = read_json("retail/db.json.gz")
    for order in tables["orders"].values():
        order.update(_UNSET)
    return tables
