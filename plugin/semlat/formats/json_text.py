"""JSON parsing with errors that give a location."""

import json
import re
from typing import Any

from semlat.errors import InputError

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse_json(text: str) -> Any:
    """Parse `text`. Raise InputError if it is invalid or has a string that is not valid Unicode."""
    try:
        value = json.loads(text)
        if _SURROGATE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON: {error.msg}", line=error.lineno, column=error.colno) from None
    except RecursionError:
        raise InputError("the JSON is nested past Python's limit") from None
    except UnicodeEncodeError:
        raise InputError("the text has half of a surrogate pair") from None
    except ValueError:
        raise InputError("a number has too many digits") from None
    return value
