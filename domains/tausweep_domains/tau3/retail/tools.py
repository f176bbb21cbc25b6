"""The retail tools: those of 2024, and what this edition changed or added."""

from typing import Any

from tausweep import Database, ToolError
from tausweep_domains.common import orders
from tausweep_domains.common.tools import Json, look_up, payment_method
from tausweep_domains.tau1 import toolbox as common_2024
from tausweep_domains.tau1.retail import reads as reads_2024
from tausweep_domains.tau1.retail import writes as writes_2024
from tausweep_domains.tau3.toolkit import NewRecord, Toolkit

_MODIFIED = "pending (item modified)"

TOOLS = Toolkit(
    "RetailTools",
    reworded={
        "payment method should be either the original payment method or a gift card": (
            "Payment method should be the original payment method"
        )
    },
)
TOOLS.add(
    common_2024.calculate,
    common_2024.transfer_to_human_agents,
    common_2024.get_user_details,
    *reads_2024.TOOLS,
    writes_2024.return_delivered_order_items,
)


class UserAddress(NewRecord):
    address1: str
    address2: str
    city: str
    country: str
    state: str
    zip: str


@TOOLS.reads
def get_item_details(db: Database, item_id: Any) -> Any:
    for product in db.products.values():
        if item_id in product["variants"]:
            return product["variants"][item_id]
    raise ToolError("Item not found")


@TOOLS.writes
def cancel_pending_order(db: Database, order_id: Any, reason: Any) -> Any:
    orders.order_in(db, order_id, "pending", "cancelled")
    hash(reason)  # The reasons are now a set, so a list or object is a Python error.
    return writes_2024.cancel_pending_order(db, order_id, reason)


@TOOLS.writes
def modify_pending_order_address(db: Database, order_id: Any, **address: Any) -> Json:
    if look_up(db.orders, order_id, "Order not found")["status"] not in ("pending", _MODIFIED):
        raise ToolError("Non-pending order cannot be modified")
    return _move(db, "orders", order_id, address)


@TOOLS.writes
def modify_user_address(db: Database, user_id: Any, **address: Any) -> Json:
    look_up(db.users, user_id, "User not found")
    return _move(db, "users", user_id, address)


def _move(db: Database, table: str, key: str, address: Json) -> Json:
    checked = UserAddress.checked(address)
    record: Json = db[table].edit(key)
    record["address"] = checked
    return record


@TOOLS.writes
def modify_pending_order_payment(db: Database, order_id: Any, payment_method_id: Any) -> Any:
    order = look_up(db.orders, order_id, "Order not found")
    if order["status"] == _MODIFIED:
        # It now counts as pending, but its modification added an entry to the history.
        payment_method(db, order["user_id"], payment_method_id)
        raise ToolError("There should be exactly one payment for a pending order")
    return writes_2024.modify_pending_order_payment(db, order_id, payment_method_id)


@TOOLS.writes
def exchange_delivered_order_items(
    db: Database, order_id: Any, item_ids: Any, new_item_ids: Any, payment_method_id: Any
) -> Json:
    order = orders.order_in(db, order_id, "delivered", "exchanged")
    for item_id in orders.not_ordered(order, item_ids):
        raise ToolError(f"Number of {item_id} not found.")
    if len(item_ids) != len(new_item_ids):
        raise ToolError("The number of items to be exchanged should match.")
    difference = 0
    for old_id, new_id in zip(item_ids, new_item_ids, strict=True):
        item = orders.first_item(order, old_id)
        difference += _available_variant(db, item, new_id)["price"] - item["price"]
    return orders.request_exchange(db, order, item_ids, new_item_ids, payment_method_id, difference)


@TOOLS.writes
def modify_pending_order_items(
    db: Database, order_id: Any, item_ids: Any, new_item_ids: Any, payment_method_id: Any
) -> Json:
    order = orders.order_in(db, order_id, "pending", "modified")
    for item_id in orders.not_ordered(order, item_ids):
        # Not a ToolError, whose first letter, here the model's own, would be made a capital.
        raise LookupError(f"{item_id} not found")
    if len(item_ids) != len(new_item_ids):
        raise ToolError("The number of items to be exchanged should match")
    pairs = list(zip(item_ids, new_item_ids, strict=True))
    difference = 0.0
    for old_id, new_id in pairs:
        if old_id == new_id:
            raise ToolError("The new item id should be different from the old item id")
        item = orders.first_item(order, old_id)
        last = _available_variant(db, item, new_id)
        difference += last["price"] - item["price"]
    order = orders.settle_modification(db, order, payment_method_id, difference)
    # As published, every item gets the price and options of the last pair's variant.
    for old_id, new_id in pairs:
        item = orders.first_item(order, old_id)
        item.update(item_id=new_id, price=last["price"], options=dict(last["options"]))
    return order


def _available_variant(db: Database, item: Json, variant_id: Any) -> Json:
    variant = look_up(orders.variants(db, item), variant_id, "Variant not found")
    if not variant["available"]:
        raise ToolError(f"New item {variant_id} not found or available")
    return variant
