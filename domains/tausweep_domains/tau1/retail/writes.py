"""The retail tools that change an order or a user. Each makes all its checks first."""

from collections.abc import Iterator
from typing import Any

from tausweep import Database, ToolError, tool
from tausweep_domains.tau1.toolbox import Json, look_up, payment_method

_ADDRESS = ("address1", "address2", "city", "state", "country", "zip")


@tool(writes=True)
def cancel_pending_order(db: Database, order_id: Any, reason: Any) -> Json:
    _order(db, order_id, "pending", "cancelled")
    if reason not in ("no longer needed", "ordered by mistake"):
        raise ToolError("invalid reason")
    order = _edit(db, order_id)
    # Earlier refunds are refunded too, as published.
    for entry in tuple(order["payment_history"]):
        _transact(db, order, "refund", entry["amount"], entry["payment_method_id"])
    order.update(status="cancelled", cancel_reason=reason)
    return order


@tool(writes=True)
def modify_pending_order_address(db: Database, order_id: Any, **address: Any) -> Json:
    _order(db, order_id, "pending", "modified")
    return _move(_edit(db, order_id), address)


@tool(writes=True)
def modify_user_address(db: Database, user_id: Any, **address: Any) -> Json:
    look_up(db.users, user_id, "user not found")
    return _move(db.users.edit(user_id), address)


@tool(writes=True)
def modify_pending_order_payment(db: Database, order_id: Any, payment_method_id: Any) -> Json:
    order = _order(db, order_id, "pending", "modified")
    method = payment_method(db, order["user_id"], payment_method_id)
    paid, *later = order["payment_history"]
    if later or paid["transaction_type"] != "payment":
        raise ToolError("there should be exactly one payment for a pending order")
    if paid["payment_method_id"] == payment_method_id:
        raise ToolError("the new payment method should be different from the current one")
    _check_balance(method, paid["amount"], "the order")
    order = _edit(db, order_id)
    _transact(db, order, "payment", paid["amount"], payment_method_id)
    _transact(db, order, "refund", paid["amount"], paid["payment_method_id"])
    return order


@tool(writes=True)
def return_delivered_order_items(
    db: Database, order_id: Any, item_ids: Any, payment_method_id: Any
) -> Json:
    order = _order(db, order_id, "delivered", "returned")
    method = payment_method(db, order["user_id"], payment_method_id)
    original = order["payment_history"][0]["payment_method_id"]
    if method["source"] != "gift_card" and payment_method_id != original:
        raise ToolError(
            "payment method should be either the original payment method or a gift card"
        )
    for _ in _not_ordered(order, item_ids):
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
    order = _order(db, order_id, "delivered", "exchanged")
    difference = round(_price_difference(db, order, item_ids, new_item_ids), 2)
    method = payment_method(db, order["user_id"], payment_method_id)
    _check_balance(method, difference, "the price difference")
    order = _edit(db, order_id)
    order.update(
        status="exchange requested",
        exchange_items=sorted(item_ids),
        exchange_new_items=sorted(new_item_ids),
        exchange_payment_method_id=payment_method_id,
        exchange_price_difference=difference,
    )
    return order


@tool(writes=True)
def modify_pending_order_items(
    db: Database, order_id: Any, item_ids: Any, new_item_ids: Any, payment_method_id: Any
) -> Json:
    order = _order(db, order_id, "pending", "modified")
    difference = _price_difference(db, order, item_ids, new_item_ids)
    method = payment_method(db, order["user_id"], payment_method_id)
    _check_balance(method, difference, "the new item")
    order = _edit(db, order_id)
    kind = "payment" if difference > 0 else "refund"
    _transact(db, order, kind, abs(difference), payment_method_id)
    # A later pair can hit the result of an earlier one, as published.
    for old_id, new_id in zip(item_ids, new_item_ids, strict=True):
        item = _first_item(order, old_id)
        variant = _variants(db, item)[new_id]
        item.update(item_id=new_id, price=variant["price"], options=dict(variant["options"]))
    order["status"] = "pending (item modified)"
    return order


def _order(db: Database, order_id: Any, status: str, verb: str) -> Json:
    order = look_up(db.orders, order_id, "order not found")
    if order["status"] != status:
        raise ToolError(f"non-{status} order cannot be {verb}")
    return order


def _edit(db: Database, order_id: str) -> Json:
    order: Json = db.orders.edit(order_id)
    return order


def _move(record: Json, address: Json) -> Json:
    record["address"] = {field: address[field] for field in _ADDRESS}
    return record


def _check_balance(method: Json, amount: float, purchase: str) -> None:
    if method["source"] == "gift_card" and method["balance"] < amount:
        raise ToolError(f"insufficient gift card balance to pay for {purchase}")


def _transact(db: Database, order: Json, kind: str, amount: float, method_id: str) -> None:
    """Add a payment or refund to an order that is being edited. A gift card feels it at once."""
    entry = {"transaction_type": kind, "amount": amount, "payment_method_id": method_id}
    order["payment_history"].append(entry)
    if "gift_card" in method_id:
        card = db.users.edit(order["user_id"])["payment_methods"][method_id]
        card["balance"] = round(card["balance"] + (amount if kind == "refund" else -amount), 2)


def _not_ordered(order: Json, item_ids: Any) -> Iterator[Any]:
    """The ids that are named more often than the order holds them."""
    ordered = [item["item_id"] for item in order["items"]]
    return (each for each in item_ids if item_ids.count(each) > ordered.count(each))


def _first_item(order: Json, item_id: str) -> Json:
    items: list[Json] = order["items"]
    return next(item for item in items if item["item_id"] == item_id)


def _variants(db: Database, item: Json) -> Any:
    return db.products[item["product_id"]]["variants"]


def _price_difference(db: Database, order: Json, item_ids: Any, new_item_ids: Any) -> float:
    for item_id in _not_ordered(order, item_ids):
        raise ToolError(f"{item_id} not found")
    if len(item_ids) != len(new_item_ids):
        raise ToolError("the number of items to be exchanged should match")
    difference = 0
    for old_id, new_id in zip(item_ids, new_item_ids, strict=True):
        item = _first_item(order, old_id)
        variant = _variants(db, item).get(new_id)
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
