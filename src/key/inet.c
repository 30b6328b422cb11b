/*
 * inet.c
 *	  The codec of inet and cidr.
 *
 * The bytes are the family, the address with zeros for its host part, the length
 * of the mask, and the bytes of the address that the mask does not wholly cover.
 * A network thus sorts just before those that it contains, as in network_cmp.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "utils/inet.h"

#include "key/codec.h"

#define MAX_ADDRESS_SIZE 16

static inline int
address_size(uint8 family)
{
	return family == PGSQL_AF_INET ? 4 : MAX_ADDRESS_SIZE;
}

char *
pmb_inet_encode(const struct varlena *value, char *to, const char *limit)
{
	const inet_struct *address = (const inet_struct *) VARDATA_ANY(value);
	int size = address_size(address->family);
	int covered = address->bits / 8;
	uint8 bytes[2 + 2 * MAX_ADDRESS_SIZE] = {address->family};
	Size len = Min(2 + 2 * size - covered, limit - to);

	memcpy(bytes + 1, address->ipaddr, covered);
	if (covered < size)
		bytes[1 + covered] = address->ipaddr[covered] & ~(0xff >> address->bits % 8);
	bytes[1 + size] = address->bits;
	memcpy(bytes + 2 + size, address->ipaddr + covered, size - covered);
	return (char *) memcpy(to, bytes, len) + len;
}

Datum
pmb_inet_decode(const PmbColumn *column, PmbReader *reader)
{
	inet_struct *address = (inet_struct *) (reader->space + VARHDRSZ);
	int size;

	pmb_take_ascending(column, reader, &address->family, 1);
	size = address_size(address->family);
	pmb_take_ascending(column, reader, address->ipaddr, size);
	pmb_take_ascending(column, reader, &address->bits, 1);
	if (address->bits > 8 * size)
		pmb_reject_key(reader);
	pmb_take_ascending(column, reader, address->ipaddr + address->bits / 8, size - address->bits / 8);
	return pmb_keep_varlena(reader, (char *) address->ipaddr + size);
}
