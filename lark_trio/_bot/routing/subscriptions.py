"""Event types that have no class of their own, each with the narrowest scope that brings it."""

from __future__ import annotations

_TYPES_OF = {
    "approval:approval:readonly": "approval_instance approval_task approval_cc "
    "approval.approval.updated_v4 approval.instance.trip_group_update_v4 "
    "approval.instance.remedy_group_update_v4 leave_approval leave_approvalV2 "
    "leave_approval_revert out_approval out_approval_revert remedy_approval_v2 shift_approval "
    "work_approval work_approval_revert",
    "calendar:calendar:read": "calendar.calendar.changed_v4",
    "calendar:calendar.event:read": "calendar.calendar.event.changed_v4",
    "calendar:calendar.acl:read": "calendar.calendar.acl.created_v4 "
    "calendar.calendar.acl.deleted_v4",
    "base:record:read": "drive.file.bitable_record_changed_v1",
    "base:field:read": "drive.file.bitable_field_changed_v1",
    "contact:contact.base:readonly": "contact.user.created_v3 contact.user.updated_v3 "
    "contact.user.deleted_v3 contact.department.created_v3 contact.department.updated_v3 "
    "contact.department.deleted_v3 contact.scope.updated_v3 contact.custom_attr_event.updated_v3 "
    "contact.employee_type_enum.created_v3 contact.employee_type_enum.updated_v3 "
    "contact.employee_type_enum.deleted_v3 contact.employee_type_enum.actived_v3 "
    "contact.employee_type_enum.deactivated_v3",
    "im:chat:read": "im.chat.updated_v1 im.chat.disbanded_v1",
    "im:chat.members:read": "im.chat.member.user.added_v1 im.chat.member.user.deleted_v1 "
    "im.chat.member.user.withdrawn_v1",
}

SCOPE_OF = {kind: scope for scope, kinds in _TYPES_OF.items() for kind in kinds.split()}
