/*
 * A heap that core dumps leave out, for keys and all that comes of them. Any thread. Unlike OpenSSL's secure
 * heap it grows as needed, locks no memory, and takes no lock for the small blocks that OpenSSL
 * allocates most often.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed. NULL for lack of memory. */
void *weft_vault_alloc(size_t size);

/* Wipes it. Takes NULL too. */
void weft_vault_free(void *memory);

/* Puts all of OpenSSL's memory here. That is for a program to decide, and false once OpenSSL has allocated.
 */
bool weft_vault_take_in_openssl(void);

/* After work on a key: wipes what that left in the vector registers, and on the stack below the caller. */
void weft_vault_sweep(void);

/* Only the registers, which is quick enough for the path of an I/O. */
void weft_vault_sweep_registers(void);
