#pragma once

/* NULL if `nqn` is a well-formed NVMe Qualified Name; otherwise what is wrong, to follow "it". */
const char *weft_nqn_fault(const char *nqn);

/* The same for any name that could stand in an NQN's place. */
const char *weft_free_form_nqn_fault(const char *nqn);

/*
 * The same for the slips of pasting and scripting, which leave a legal name that no host has. Only a name
 * that is being configured is held to this: one that was saved must still be served, and removable.
 */
const char *weft_nqn_slip(const char *nqn);
