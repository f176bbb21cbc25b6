"""The retail tools that change an order or a user. Each makes all its checks first."""

from typing import Any

from tausweep import Database, ToolError, tool
from tausweep_domains.common import orders
from tausweep_domains.common.tools import Json, look_up, payment_method

_ADDRESS = ("address1", "address2", "city", "state", "country", "zip")


@tool(writes=True)
def cancel_pending_order(db: Database, order_id: Any, reason: Any) -> Json:
    orders.order_in(db, order_id, "pending", "cancelled")
    if reason not in ("no longer needed", "ordered by mistake"):
        raise ToolError("invalid reason")
    order = _edit(db, order_id)
    # Earlier refunds are refunded too, as published.
    for entry in tuple(order["payment_history"]):
        orders.transact(db, order, "refund", entry["amount"], entry["payment_method_id"])
    order.update(status="cancelled", cancel_reason=reason)
    return order


@tool(writes=True)
def modify_pending_order_address(db: Database, order_id: Any, **address: Any) -> Json:
    orders.order_in(db, order_id, "pending", "modified")
    return _move(_edit(db, order_id), address)


@tool(writes=True)
def modify_user_address(db: Database, user_id: Any, **address: Any) -> Json:
    look_up(db.users, user_id, "user not found")
    return _move(db.users.edit(user_id), address)


@tool(writes=True)
def modify_pending_order_payment(db: Database, order_id: Any, payment_method_id: Any) -> Json:
    order = orders.order_in(db, order_id, "pending", "modified")
    method = payment_method(db, order["user_id"], payment_method_id)
    paid, *later = order["payment_history"]
    if later or paid["transaction_type"] != "payment":
        raise ToolError("there should be exactly one payment for a pending order")
    if paid["payment_method_id"] == payment_method_id:
        raise ToolError("the new payment method should be different from the current one")
    orders.check_balance(method, paid["amount"], "the order")
    order = _edit(db, order_id)
    orders.transact(db, order, "payment", paid["amount"], payment_method_id)
    orders.transact(db, order, "refund", paid["amount"], paid["payment_method_id"])
    return order


@tool(writes=True)
def return_delivered_order_items(
    db: Database, order_id: Any, item_ids: Any, payment_method_id: Any
) -> Json:
    order = orders.order_in(db, order_id, "delivered", "returned")
    method = payment_method(db, order["user_id"], payment_method_id)
    original = order["payment_history"][0]["payment_method_id"]
    if method["source"] != "gift_card" and payment_method_id != original:
        raise ToolError(
            "payment method should be either the original payment method or a gift card"
        )
    for _ in orders.not_ordered(order, item_ids):
        raise ToolError("some item not found")
    order = _edit(db, order_id)
    order.update(
        status="return requested",
        return_items=sorted(item_ids),
        return_payment_method_id=payment_method_id,
    )
    return order


@tool(writes=True)
def exchange_delivered_order_items(
    db: Database, order_id: Any, item_ids: Any, new_item_ids: Any, payment_method_id: Any
) -> Json:
    order = orders.order_in(db, order_id, "delivered", "exchanged")
    difference = _price_difference(db, order, item_ids, new_item_ids)
    return orders.request_exchange(db, order, item_ids, new_item_ids, payment_method_id, difference)


@tool(writes=True)
def modify_pending_order_items(
    db: Database, order_id: Any, item_ids: Any, new_item_ids: Any, payment_method_id: Any
) -> Json:
    order = orders.order_in(db, order_id, "pending", "modified")
    difference = _price_difference(db, order, item_ids, new_item_ids)
    order = orders.settle_modification(db, order, payment_method_id, difference)
    # A later pair can hit the result of an earlier one, as published.
    for old_id, new_id in zip(item_ids, new_item_ids, strict=True):
        item = orders.first_item(order, old_id)
        variant = orders.variants(db, item)[new_id]
        item.update(item_id=new_id, price=variant["price"], options=dict(variant["options"]))
    return order


def _edit(db: Database, order_id: str) -> Json:
    order: Json = db.orders.edit(order_id)
    return order


def _move(record: Json, address: Json) -> Json:
    record["address"] = {field: address[field] for field in _ADDRESS}
    return record


def _price_difference(db: Database, order: Json, item_ids: Any, new_item_ids: Any) -> float:
    for item_id in orders.not_ordered(order, item_ids):
        raise ToolError(f"{item_id} not found")
    if len(item_ids) != len(new_item_ids):
        raise ToolError("the number of items to be exchanged should match")
    difference = 0
    for old_id, new_id in zip(item_ids, new_item_ids, strict=True):
        item = orders.first_item(order, old_id)
        variant = orders.variants(db, item).get(new_id)
        if not (variant and variant["available"]):
            raise ToolError(f"new item {new_id} not found or available")
        difference += variant["price"] - item["price"]
    return difference


TOOLS = (
    cancel_pending_order,
    exchange_delivered_order_items,
    modify_pending_order_address,
    modify_pending_order_items,
    modify_pending_order_payment,
    modify_user_address,
    return_delivered_order_items,
)
