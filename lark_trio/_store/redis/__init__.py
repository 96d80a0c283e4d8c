"""The store in Redis or Valkey. Its logic is in ``lua/``.

``docs/formats.rst`` has the keys that hold an app's data. A done event's array is ``changed``,
``came``, ``type``, ``chat``, ``user``, ``handler``, ``failures`` and ``error``. For its way among
replicas, an unfinished event also has ``holds``, ``turn``, ``origin``, ``moves_on`` and
``versions``. These keys coordinate the replicas:

``owners``, ``roles``, ``counts``, ``sizes``
    Hashes by partition: its replica, its role, its unfinished events and its pending bytes.
``chats``
    A hash of each busy chat's count of events and its partition.
``line:<line>``, ``line:?``, ``behind-unrouted``
    Sorted sets by seq: a line that spans chats; the messages whose line is not known yet; and the
    lines that wait for those.
``replicas``, ``profiles``, ``clock``, ``dismissed:<replica>``
    The leases, what each replica handles, the time that leases run by, and the mark of a lease that
    has run out.
``rounds``, ``fence:<replica>``
    Counts that tell lost and late writes.
``notes:<replica>``, ``nudges:<replica>``, ``bell:<replica>``
    Clicks' results on their way to it, its events whose turn has come, and a stream that wakes it.
``cancelled:<replica>``
    Its events whose waits an operator has ended.
"""
