"""What in a later description would break a program that was written against an earlier one."""

_BOUNDS = {"maximum": max, "exclusiveMaximum": max, "maxLength": max, "maxItems": max}
_BOUNDS |= {"minimum": min, "exclusiveMinimum": min, "minLength": min, "minItems": min}


def lost(old, new, where=""):
    """Of a stored answer. A later one may only have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from lost(value, new[key], f"{where}.{key}") if key in new else [f"{where}.{key} is gone"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from lost(*pair, f"{where}[{index}]")
    elif old != new:
        yield f"{where} was {old!r}, and is {new!r}"


def broken_commands(old, new):
    for words, params in old.items():
        if words not in new:
            yield f"{words} is gone"
            continue
        before, now = _by_name(params), _by_name(new[words])
        for name, param in before.items():
            if (later := now.get(name)) is None:
                yield f"{words} {name} is gone"
            elif (
                later["takes_value"] != param["takes_value"]
                or param["variable"] not in (None, later["variable"])
                or (later["choices"] and not set(param["choices"] or ["anything"]) <= set(later["choices"]))
            ):
                yield f"{words} {name} takes less"
        yield from _newly_required(words, before, now)


def _by_name(params):
    arguments = [param for param in params if not param["flags"]]
    return {f"argument {place}": param for place, param in enumerate(arguments, 1)} | {
        flag: param for param in params for flag in param["flags"]
    }


def _newly_required(where, before, now):
    for name, param in now.items():
        if param.get("required") and not before.get(name, {}).get("required"):
            yield f"{where} {name} is required"


def broken_names(old, new):
    for name, params in old.items():
        if name not in new or (params is not None and new[name] is None):
            yield f"{name} is gone"
        elif params is not None:
            before, now = ({param["name"]: param for param in each} for each in (params, new[name]))
            in_place = [
                [param["name"] for param in each if "POSITIONAL" in param["kind"]]
                for each in (params, new[name])
            ]
            if in_place[1][: len(in_place[0])] != in_place[0] or before.keys() - now.keys():
                yield f"{name} has lost or moved a parameter"
            yield from _newly_required(name, before, now)


def broken_routes(old, new):
    for path, methods in old["paths"].items():
        for method, operation in methods.items():
            where, later = f"{method} {path}", new["paths"].get(path, {}).get(method)
            if later is None:
                yield f"{where} is gone"
                continue
            before, now = (
                {each["name"]: each for each in one.get("parameters", [])} for one in (operation, later)
            )
            yield from _newly_required(where, before, now)
            for is_input, parts in ((True, _inputs), (False, _answers)):
                schemas = parts(later)
                for name, schema in parts(operation).items():
                    if name in schemas:
                        yield from _Schemas(old, new, is_input).broken(
                            schema, schemas[name], f"{where} {name}"
                        )
                    else:
                        yield f"{where} {name} is gone"


def _inputs(operation):
    bodies = operation.get("requestBody", {}).get("content", {})
    named = {each["name"]: each for each in operation.get("parameters", [])} | bodies
    return {name: each.get("schema", {}) for name, each in named.items()}


def _answers(operation):
    return {
        f"{status} {kind}": content.get("schema", {})
        for status, answer in operation["responses"].items()
        for kind, content in answer.get("content", {}).items()
        if status.startswith("2")
    }


class _Schemas:
    """Input may only widen. An answer keeps its fields and their types, and may gain fields and values."""

    def __init__(self, old, new, is_input):
        self._old, self._new, self._is_input = old, new, is_input

    def broken(self, old, new, where, within=()):
        if (name := old.get("$ref")) and name in within:
            return
        before, now = _kinds(self._old, old), _kinds(self._new, new)
        # Each old kind of input needs a new one that takes it, and each new kind of answer an old one.
        for one in before if self._is_input else now:
            pairs = [(one, other) for other in now] if self._is_input else [(other, one) for other in before]
            yield from min(
                (list(self._of_one_kind(*pair, where, (*within, name))) for pair in pairs), key=len
            )

    def _of_one_kind(self, old, new, where, within):
        wider = new if self._is_input else old
        if old.get("type") != new.get("type") and "type" in wider:
            yield f"{where} has another type"
        if self._is_input:
            yield from self._narrowed(old, new, where)
        elif gone := set(old.get("required", [])) - set(new.get("required", [])):
            yield f"{where} may lack {sorted(gone)}"
        for name, schema in old.get("properties", {}).items():
            later = new.get("properties", {}).get(name)
            yield from (
                [f"{where}.{name} is gone"]
                if later is None
                else self.broken(schema, later, f"{where}.{name}", within)
            )
        for key in ("items", "additionalProperties"):
            if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
                yield from self.broken(old[key], new[key], f"{where}[]", within)

    def _narrowed(self, old, new, where):
        if added := set(new.get("required", [])) - set(old.get("required", [])):
            yield f"{where} needs {sorted(added)}"
        before, now = (each.get("enum", [each["const"]] if "const" in each else None) for each in (old, new))
        if now and not (before and set(before) <= set(now)):
            yield f"{where} takes fewer values"
        for bound, looser in _BOUNDS.items():
            if bound in new and (bound not in old or looser(old[bound], new[bound]) != new[bound]):
                yield f"{where} has a tighter {bound}"


def _kinds(description, schema):
    if "$ref" in schema:
        return _kinds(description, description["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    alternatives = schema.get("anyOf") or schema.get("oneOf")
    return [kind for each in alternatives for kind in _kinds(description, each)] if alternatives else [schema]
